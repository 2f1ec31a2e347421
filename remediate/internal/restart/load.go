package restart

import (
	"fmt"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// wouldStart asks the checks what they would blame if something that works were down. A broken file under a
// running process is only a warning, but with the process gone it becomes the cause. So every check that can
// explain a failed start also prevents one, without a list of its own here.
//
// stop takes the process down in a copy of the snapshot, and down names the findings that then say so.
func (g Guard) wouldStart(name string, stop func(*facts.Node), down []finding.Ref) error {
	stopped := *g.Snapshot
	stop(&stopped.Node)
	findings := g.Diagnose(&stopped)
	isDown := func(f finding.Finding) bool {
		return slices.ContainsFunc(down, func(ref finding.Ref) bool {
			return ref.ID == f.ID && (ref.Subject == "" || ref.Subject == f.Subject)
		})
	}
	for _, f := range findings {
		if !isDown(f) {
			continue
		}
		for _, cause := range finding.Causes(findings, f) {
			// For component.stale, the restart is the cure.
			isRepaired := slices.Contains(g.Fixes, cause.ID) || cause.ID == checkid.ComponentStale
			if cause.IsRootCause() && !isDown(cause) && !isRepaired {
				return fmt.Errorf("%s works now, but would not after a restart: %s (%s). Fix that first",
					name, cause.Summary, cause.ID)
			}
		}
	}
	return nil
}

func failedUnit(unit facts.Unit) facts.Fact[facts.Unit] {
	return facts.Known(facts.Unit{Name: unit.Name, Load: unit.Load, Enabled: unit.Enabled, Active: "failed", ExitStatus: 1})
}

func stopKubelet(node *facts.Node) {
	node.Kubelet.Unit = failedUnit(node.Kubelet.Unit.Value)
	node.Kubelet.Health.Result = facts.Refused
	node.Kubelet.RunningFlags = nil
	node.Kubelet.Log = facts.Log{} // an earlier failure says nothing about the next start
	node.Kubelet.FailedRun = facts.Log{}
}

func stopRuntime(node *facts.Node) {
	node.Runtime.Unit = failedUnit(node.Runtime.Unit.Value)
	node.Runtime.CRI = facts.Missing[facts.CRI](facts.Outcome{State: facts.Failed})
	node.Runtime.Log = facts.Log{}
}

// stopPod leaves the component with no container, as when the kubelet cannot create one.
func stopPod(component facts.Component) func(*facts.Node) {
	return func(node *facts.Node) {
		node.Components = slices.Clone(node.Components)
		node.Component(component.Name).Health.Result = facts.Refused
		node.Runtime.Sandboxes.Value = slices.DeleteFunc(slices.Clone(node.Runtime.Sandboxes.Value), func(s facts.Sandbox) bool {
			return s.Namespace == component.Namespace && s.Name == component.Pod
		})
	}
}
