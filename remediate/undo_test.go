package remediate

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/sys/safefile"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/step"
)

// fixedProxy returns a node on which a fix has restarted containerd.
func fixedProxy(t *testing.T) *story {
	s := newStory(t, healthyWorker)
	s.withProxy()
	_, err := s.fixAll()
	must(t, err)
	return s
}

func (s *story) expectUndoRefused(force bool, reason string) {
	s.t.Helper()
	before := s.tree(s.t)
	_, err := Undo(s.t.Context(), s.options(), "", force)
	if err == nil || !strings.Contains(err.Error(), reason) || !maps.Equal(before, s.tree(s.t)) {
		s.t.Errorf("got %v", err)
	}
}

func TestUndoRestartsIntoUnseenChangesOnlyByForce(t *testing.T) {
	s := fixedProxy(t)
	s.editTOML("oom_score = 5")
	s.expectUndoRefused(false, "oom_score")
	_, err := Undo(t.Context(), s.options(), "", true)
	must(t, err)
	s.expectStatus(fix.Undone)
}

func TestUndoNeverRestartsWhatWouldNotLoad(t *testing.T) {
	s := fixedProxy(t)
	s.dump = func() (string, error) { return "", errors.New("bad type") }
	s.expectUndoRefused(true, "would not load")
}

func TestUndoRestartsNothingBlindly(t *testing.T) {
	s := fixedProxy(t)
	s.scene(func(snapshot *facts.Snapshot) { snapshot.MarkUnfinished(facts.FromRuntime, "too slow") })
	s.expectUndoRefused(true, "not read completely")
}

func TestUndoDoesNotLoadAnEditThatNeverRan(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withProxy()
	s.runsAs("/usr/bin/containerd", "", "ExecStart=/usr/bin/containerd\nEnvironment=NO_PROXY=pending")
	_, err := s.fixAll()
	must(t, err)
	_, err = Undo(t.Context(), s.options(), "", false)
	must(t, err)
	if s.hasProxyFix() || len(s.systemd.restarted) != 1 {
		t.Errorf("restarts: %v", s.systemd.restarted)
	}
}

func TestUndoDoesNotPutACopyOverANewerManifest(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.verifyTimeout = 0
	s.withCopy(facts.EtcdServer, func(*facts.Manifest) {})
	outcome, _ := s.fixAll()
	if !outcome.Changed {
		t.Fatalf("got %+v", outcome.Fixes)
	}
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Manifest(facts.EtcdServer).Changed = time.Now().Add(time.Hour)
	})
	s.expectUndoRefused(false, "etcd.yaml has changed since the fix")
}

func TestUndoDoesNotStopOtherUnitsUnasked(t *testing.T) {
	s := newStory(t, healthyWorker)
	start := step.New(step.RestartingRuntime, &step.UnitRestart{Unit: "containerd.service", WasStopped: true})
	must(t, applyRun(t.Context(), newRun(t, s.fakeNode, start)))
	s.systemd.active["docker.service"] = "active"
	s.systemd.requiredBy = map[string][]string{"containerd.service": {"docker.service"}}
	s.expectUndoRefused(false, "would also stop docker.service")
}

func TestUndoDoesNotWaitForAnEditThatWasNeverWritten(t *testing.T) {
	const path = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	s := newStory(t, healthyControlPlane)
	s.verifyTimeout = 0
	s.write(t, path, "old", 0o600)
	draft := step.NewDraft(s.root)
	must(t, draft.EditAs(path, facts.APIServer, safefile.Content{}, step.Overwrite([]byte("new"))))
	run := newRun(t, s.fakeNode, stepsOf(draft)...).run
	run.Up = []journal.Service{facts.APIServer, journal.Kubelet, journal.Runtime}
	run.Steps[0].State = step.Begun
	must(t, run.Save())
	_, err := Undo(t.Context(), s.options(), "", false)
	must(t, err)
	s.expectStatus(fix.Undone)
}

func TestUndoStopsTheSocketThatWouldStartAUnitAgain(t *testing.T) {
	s := newStory(t, healthyWorker)
	start := &step.UnitRestart{Unit: "cri-docker.service", WasStopped: true, Socket: "cri-docker.socket"}
	must(t, applyRun(t.Context(), newRun(t, s.fakeNode, step.New(step.RestartingRuntime, start))))
	s.systemd.active[start.Socket] = "active"
	_, err := Undo(t.Context(), s.options(), "", false)
	must(t, err)
	if s.systemd.active[start.Socket] != "inactive" || s.systemd.active[start.Unit] != "inactive" {
		t.Errorf("got %v", s.systemd.active)
	}
}
