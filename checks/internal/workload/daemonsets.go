package workload

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

const podMissingID checkid.ID = "pod.missing"

// PodMissing warns of DaemonSets that have fewer pods than they want.
func PodMissing() check.Check {
	return check.Check{
		ID:    podMissingID,
		Title: "No other DaemonSet lacks a pod",
		Description: `A pod that was never created is in no list of pods. Only its DaemonSet shows that CURRENT is
			less than DESIRED. kube-proxy and the CNI plugin have checks of their own.`,
		Method:    `The status of each DaemonSet. One that lacks pods is read again half a second later.`,
		ManualFix: `kdoctor why -n NAMESPACE ds/NAME`,
		Needs:     check.ClusterWide,
		Reads:     input.Runtime | input.Cluster | input.Nodes,
		Run:       checkMissingPods,
	}
}

func checkMissingPods(v *check.View) []finding.Finding {
	if !v.Cluster.Workloads.OK() {
		return v.UnknownResource("DaemonSets", v.Cluster.Workloads.Outcome)
	}
	if v.Cluster.Shortages.State == facts.NotCollected {
		return check.Single(check.Skip("", "This snapshot was taken before kdoctor counted the pods of DaemonSets"))
	}
	others := check.Filter(v.Cluster.Workloads.Value, func(workload facts.Workload) bool {
		hasOwnCheck := workload.Name == "kube-proxy" || facts.NetworkAddon(workload.Name) != ""
		return workload.Kind == "DaemonSet" && !hasOwnCheck
	})
	if len(others) == 0 {
		return check.Single(check.Pass("", "The cluster has no other DaemonSet"))
	}
	short := check.Filter(others, func(set facts.Workload) bool { return set.Missing > 0 })
	if len(short) == 0 {
		return check.Single(check.Pass("", "No pod is missing from %s", check.CountOf(len(others), "other DaemonSet")))
	}
	if !v.Cluster.Shortages.OK() {
		return v.UnknownResource("FailedCreate events", v.Cluster.Shortages.Outcome)
	}
	var findings []finding.Finding
	for _, set := range short {
		if shortage, _ := v.ShortageOf(set); shortage.Error == "" && len(findings) < maxWorkloads {
			findings = append(findings, v.MissingPods(false, set.Owner().String(), set))
		}
	}
	return check.OrDefault(findings, check.Skip("",
		"The pods that are missing were refused, which admission.pods reports"))
}
