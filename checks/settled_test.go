package checks

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
)

// firstLook is a recorded snapshot without the readings that Settled decides on.
func firstLook(t *testing.T, name string) *facts.Snapshot {
	s := fixtures.Snapshot(t, name)
	s.Node.Kubelet.Log, s.Node.Kubelet.FailedRun, s.Node.Network.Value.Listeners = facts.Log{}, facts.Log{}, nil
	for i := range s.Node.Components {
		if health := &s.Node.Components[i].Health; strings.HasPrefix(health.Target, "https:") {
			*health = facts.Probe{}
		}
	}
	for i := range s.Node.Manifests { // older recordings lack it
		s.Node.Manifests[i].StartupURL = s.Node.Manifests[i].HealthURL
	}
	return s
}

func TestNoRecordedTroubleLooksSettled(t *testing.T) {
	var settled []string
	for _, name := range fixtures.Names(t) {
		if !Settled(firstLook(t, name)) {
			continue
		}
		settled = append(settled, name)
		for _, f := range Run(fixtures.Snapshot(t, name)) {
			if f.Status != finding.Pass && f.Status != finding.Skip {
				t.Errorf("%s looks settled, but has %s %s", name, f.Status, f.ID)
			}
		}
	}
	if !slices.Contains(settled, "healthy") {
		t.Errorf("settled are only %v", settled)
	}
}

func TestSignsThatCallForACloserLook(t *testing.T) {
	for name, change := range map[string]func(*facts.Snapshot){
		"a lease missed two renewals":      func(s *facts.Snapshot) { s.Cluster.ServerTime = s.Cluster.ServerTime.Add(5 * time.Second) },
		"a manifest is newer than its pod": func(s *facts.Snapshot) { s.Node.Manifests[0].Changed = s.Taken },
		"the kubelet has not reported in":  func(s *facts.Snapshot) { s.Node.Kubelet.Unit.Value.Started = s.Taken },
		"its kubeconfig is newer than it":  func(s *facts.Snapshot) { s.Node.Kubeconfig(facts.KubeletName).Changed = s.Taken },
		"an image is missing":              func(s *facts.Snapshot) { s.Node.Images[0].Present.Value = false },
		"the liveness probe is untried":    func(s *facts.Snapshot) { s.Node.Manifest(facts.ControllerManager).HealthURL += "z" },
		"the kubelet restarted a container": func(s *facts.Snapshot) {
			s.Node.Container(facts.ControllerManager).LastExit = &facts.Exit{Finished: s.Taken}
		},
		"a static pod fails its probe": func(s *facts.Snapshot) {
			i := slices.IndexFunc(s.Cluster.Pods.Value, func(pod corev1.Pod) bool { return pod.Name == "kube-scheduler-cp1" })
			s.Cluster.Pods.Value[i].Status.Conditions = nil
		},
	} {
		s := firstLook(t, "healthy")
		if change(s); Settled(s) {
			t.Errorf("settled although %s", name)
		}
	}
}
