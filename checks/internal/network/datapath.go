package network

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

// PodPaths judges the packets that were sent from a pod.
func PodPaths() check.Check {
	return check.Check{
		ID:    checkid.NetworkPods,
		Title: "Pods reach other pods, Services, DNS and the outside",
		Description: `Every node can be Ready and every pod Running while no packet gets from one pod to another. Pods then
			log "i/o timeout" or "no route to host", or connect and hang on the first large answer.`,
		Method: `kdoctor enters the network namespace of a running pod, and sends to its node, to pods here and on up to
			three other nodes, to the kubernetes Service, to the cluster's DNS and to the node's nameserver. Full-size packets
			go to the pods. What fails is followed through the node's routes and rules. Without such a pod, the node sends to pods.
			The node also sends to each of its own pods.`,
		ManualFix: `kdoctor trace POD TARGET shows every hop of one path.`,
		Needs:     check.NeedsLive | check.NeedsInitialized | check.NeedsAPI,
		Reads:     input.DataPath | input.Network | input.Firewall | input.Runtime | input.CNI | input.Cluster | input.Services,
		Breaks:    []capability.Kind{capability.PodPackets},
		Run:       checkPodPaths,
	}
}

func checkPodPaths(v *check.View) []finding.Finding {
	data := v.DataPath
	switch {
	case data.State == facts.NotCollected:
		return check.Single(check.Skip("", "Not tried: that takes root, the network, a working runtime and a Ready node"))
	case !data.OK():
		return check.Single(check.UnknownFile("a pod's network namespace", data.Outcome).Requires(capability.Runtime))
	case slices.ContainsFunc(data.Paths, func(path facts.PodPath) bool { return path.Attempt.Proxied }):
		return check.Single(check.Skip("", "Not proved: a sidecar in %s takes every connection", sourceName(v)))
	}
	var findings []finding.Finding
	if f, isFault := judgeSilentPods(v); isFault {
		if sourceIsCutOff(v) {
			return check.Single(f)
		}
		findings = append(findings, f)
	}
	for _, path := range data.Paths {
		if f, isFault := judgePath(v, path); isFault && !slices.ContainsFunc(findings, sameCause(f)) {
			findings = append(findings, f)
		}
	}
	// One fault usually breaks several paths, and the finding that has located it says all there is to say.
	if located := check.Filter(findings, isLocated); len(located) > 0 {
		return located
	}
	if unfinished := check.Filter(slices.Concat(data.Paths, data.SilentPods), wasCutShort); len(unfinished) > 0 {
		path := unfinished[0]
		f := check.Unknown(pathSubject(path), "There was no time to see whether %s reaches %s", sourceName(v), endName(v, path)).
			Advise("Raise --timeout.").
			Requires(capability.Collection, capability.APIRead)
		return check.OrDefault(findings, withWhatAPathNeeds(v, f, path))
	}
	return check.OrDefault(findings, pathsThatWork(v))
}

func wasCutShort(path facts.PodPath) bool {
	needsNode := path.End == facts.EndOutside && path.Broken()
	return path.Attempt.Result == facts.NotProbed || needsNode && path.FromNode.Result == facts.NotProbed
}

func isLocated(f finding.Finding) bool { return f.Status == finding.Fail && !f.Links.Symptom }

func sameCause(f finding.Finding) func(finding.Finding) bool {
	return func(other finding.Finding) bool { return other.Subject == f.Subject && other.Status == f.Status }
}

func sourceName(v *check.View) string {
	if from := v.DataPath.From; from.Name != "" {
		return "pod " + from.Namespace + "/" + from.Name
	}
	return "this node"
}

// endName names the other end in a sentence.
func endName(v *check.View, path facts.PodPath) string {
	switch path.End {
	case facts.EndNode:
		return "their node"
	case facts.EndAPIService:
		return "the kubernetes Service"
	case facts.EndDNS:
		return "the cluster's DNS over " + strings.ToUpper(string(path.Protocol))
	case facts.EndOutside:
		return "hosts outside the cluster"
	default:
		family := ""
		if path.SecondFamily {
			family = " over " + familyName(path.To.Addr().Is6())
		}
		if path.Pod.Node == v.Node.Name {
			return "other pods on this node" + family
		}
		return "pods on " + path.Pod.Node + family
	}
}

func pathsThatWork(v *check.View) finding.Finding {
	var reached []string
	for _, path := range v.DataPath.Paths {
		if path.Answered() && !path.Broken() {
			reached = append(reached, strings.Replace(endName(v, path), "their", "its", 1))
		}
	}
	if len(reached) == 0 {
		return check.Skip("", "Not proved: no pod was found to send to")
	}
	f := check.Pass("", "%s reaches %s", check.Capitalize(sourceName(v)), finding.Join(check.Distinct(reached), len(reached)))
	triedElsewhere := slices.ContainsFunc(v.DataPath.Paths, func(path facts.PodPath) bool {
		return path.End == facts.EndPod && path.Pod.Node != v.Node.Name && path.Answered()
	})
	if !triedElsewhere && (len(v.Cluster.Nodes.Value) > 1 || v.SeesOnlyOwnNode()) {
		f.Summary += "; no pod of another node was found to try"
	}
	if v.DataPath.From.Name == "" {
		f.Summary += "; no pod of its own could be entered to prove the rest, for which there is --test-pod"
	}
	return f
}
