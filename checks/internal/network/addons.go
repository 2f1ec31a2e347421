package network

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// The CNI plugins that need special treatment, as facts.NetworkAddon names them.
const (
	calico     = "calico"
	canal      = "canal" // Calico's plugin on flannel's network
	cilium     = "cilium"
	flannel    = "flannel"
	kindnet    = "kindnet"
	kubeRouter = "kube-router"
	multus     = "multus" // only calls other plugins
	weave      = "weave"
)

// hasAddon reports whether the agent of a CNI plugin is installed in the cluster.
func hasAddon(v *check.View, name string) bool {
	return slices.Contains(v.Addons(), name)
}

// findWorkload returns the DaemonSet or Deployment of that name.
func findWorkload(v *check.View, name string) (facts.Workload, bool) {
	for _, workload := range v.Cluster.Workloads.Value {
		if workload.Name == name {
			return workload, true
		}
	}
	return facts.Workload{}, false
}

// workloadWithoutPods is the finding about a workload that should have pods and has none.
func workloadWithoutPods(v *check.View, displayName string, workload facts.Workload) finding.Finding {
	subject := workload.Kind + " " + workload.Namespace + "/" + workload.Name
	source := workload.Kind + "/" + workload.Name
	f := check.Fail(subject, "%s has no pods", displayName).
		Evidencef(source, "%d desired, %d ready", workload.Desired, workload.Ready).
		Advise("Run: kubectl -n %s describe %s %s",
			workload.Namespace, strings.ToLower(workload.Kind), workload.Name).
		Requires(capability.PodCreation)
	if workload.Failure != "" { // its controller has already tried, so waiting will not help
		return f.Evidencef(source, "%s", workload.Failure)
	}
	isNew := v.RecentByServerClock(grace.NewWorkload, workload.Created)
	controllerStarting := v.RecentByNodeClock(grace.ControllerStart, v.StartedAt(facts.ControllerManager))
	return f.StartingIf(isNew || controllerStarting)
}
