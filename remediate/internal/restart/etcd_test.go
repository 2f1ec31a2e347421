package restart

import (
	"errors"
	"testing"

	"kdoctor/internal/facts"
)

func TestNotEvenForceRestartsAnEtcdWhoseDataIsInItsContainer(t *testing.T) {
	t.Parallel()
	manifest := facts.Manifest{
		File:      facts.File{Outcome: facts.Outcome{State: facts.OK}},
		Component: facts.EtcdServer,
		Flags:     facts.Settings{{Name: "data-dir", Value: "/var/lib/etcd-restored"}},
		Mounts:    []facts.Mount{{MountPath: "/var/lib/etcd", Host: facts.File{Path: "/var/lib/etcd"}}},
	}
	guard := Guard{Snapshot: &facts.Snapshot{Node: facts.Node{Manifests: []facts.Manifest{manifest}}}}
	err := guard.checkPod(facts.EtcdServer)
	if _, mayBeForced := errors.AsType[*UnseenError](err); err == nil || mayBeForced {
		t.Errorf("got %v", err)
	}
	manifest.Flags[0].Value = "/var/lib/etcd"
	if err := guard.checkPod(facts.EtcdServer); err != nil {
		t.Errorf("on a volume: %v", err)
	}
}
