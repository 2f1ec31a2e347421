package checks

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func TestEvictionDefaultsAndPeerURLs(t *testing.T) {
	t.Parallel()
	fullDiskWithThresholdIn := func(source string) func(*facts.Snapshot) {
		return func(s *facts.Snapshot) {
			threshold := facts.Setting{Name: "evictionHard.memory.available", Value: "1Mi", Source: source}
			s.Node.Kubelet.Settings = append(s.Node.Kubelet.Settings, threshold)
			s.Node.Machine.Disks[0].FreeBytes = 1
		}
	}
	restoreWithoutPeers := func(s *facts.Snapshot) { s.Node.Etcd.Members.Value[0].PeerURL = "http://localhost:2380" }
	for name, test := range map[string]struct {
		change func(*facts.Snapshot)
		want   []string
	}{
		"a threshold in the main file turns off the others": {change: fullDiskWithThresholdIn(facts.KubeletConfigFile)},
		"one in a drop-in does not": {
			change: fullDiskWithThresholdIn("/etc/kubernetes/kubelet.conf.d/10.conf"),
			want:   []string{"fail host.disk"},
		},
		"a peer URL of localhost where no control plane can join": {
			change: restoreWithoutPeers,
			want:   []string{"warn etcd.peer-url"},
		},
		"a peer URL of localhost where one can": {
			change: func(s *facts.Snapshot) {
				restoreWithoutPeers(s)
				endpoint := facts.Setting{Name: "controlPlaneEndpoint", Value: "192.0.2.11:6443"}
				s.Cluster.Settings[facts.KubeadmConfigMap] = facts.Known(facts.Settings{endpoint})
			},
			want: []string{"fail etcd.peer-url"},
		},
	} {
		snapshot := fixtures.Snapshot(t, "healthy")
		test.change(snapshot)
		if diff := cmp.Diff(test.want, verdicts(Run(snapshot, Options{}))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
