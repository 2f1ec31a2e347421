package remediate

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/fixtures"
	"kdoctor/remediate/internal/journal"
)

func TestAnUnrelatedFailureIsListedAndChangesNothing(t *testing.T) {
	s := newStory(t, "coredns-corefile")
	s.withoutLocalhost()
	outcome, err := s.fixAll()
	must(t, err)
	expectResult(t, outcome, checkid.HostLocalhost, fix.Verified, "")
	if len(outcome.Unrelated) != 1 || outcome.Unrelated[0].ID != checkid.CoreDNSReady {
		t.Errorf("unrelated: %v", outcome.Unrelated)
	}
	s.expectStatus(fix.Done)
	if result := journal.List(s.stateDir)[0].Fixes[0].Result; result != fix.Verified {
		t.Errorf("the journal has the result %s", result)
	}
}

func TestAFindingThatStaysIsNotVerified(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.verifyTimeout = 0
	s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Resolver.Hosts.Value = nil })
	outcome, err := s.fixAll()
	if err == nil {
		t.Error("it succeeded")
	}
	expectResult(t, outcome, checkid.HostLocalhost, fix.Failed, "applied, but this remains")
	s.expectStatus(fix.Unverified)
}

func TestASymptomThatStaysIsNotVerified(t *testing.T) {
	s := newStory(t, "scheduler-stale")
	s.verifyTimeout = 0
	s.scene(func(snapshot *facts.Snapshot) {
		if len(s.runtime.stopped) > 0 {
			snapshot.Node.Container(facts.Scheduler).Started = time.Now()
		}
	})
	outcome, err := s.fixAll()
	expectResult(t, outcome, checkid.ComponentStale, fix.Failed, "applied, but")
	lease := finding.Ref{ID: checkid.ControlPlaneLease, Subject: facts.Scheduler}
	if err == nil || !slices.Contains(outcome.Fixes[0].Remains, lease) || len(outcome.Unrelated) > 0 {
		t.Errorf("got %v, %+v, unrelated %v", err, outcome.Fixes, outcome.Unrelated)
	}
}

func TestARestartIsAwaitedAcrossRounds(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.withIdenticalCopy()
	s.write(t, "/etc/hosts", "", 0o644)
	const comesBackAt = 12
	s.scene(func(snapshot *facts.Snapshot) {
		// The second fault shows only after the first round.
		if s.looks > 1 && s.read("/etc/hosts") == "" {
			snapshot.Node.Resolver.Hosts.Value = nil
		}
		if s.looks >= comesBackAt {
			snapshot.Node.Container(facts.Scheduler).Started = time.Now()
		}
	})
	outcome, err := s.fixAll()
	must(t, err)
	expectResult(t, outcome, checkid.HostLocalhost, fix.Verified, "")
	if s.looks <= comesBackAt {
		t.Errorf("it stopped after %d looks", s.looks)
	}
}

func TestARestartThatDoesNotHappenIsNotVerified(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.verifyTimeout = 0
	s.withIdenticalCopy()
	outcome, _ := s.fixAll()
	expectResult(t, outcome, checkid.ManifestDuplicate, fix.Failed, "kube-scheduler has not come back from its restart")
}

func TestAFixThatBreaksSomethingIsRolledBack(t *testing.T) {
	for name, harm := range map[string]func(*facts.Snapshot){
		"the runtime": func(snapshot *facts.Snapshot) { snapshot.Node.Runtime.CRI.State = facts.Failed },
		"the kubelet": func(snapshot *facts.Snapshot) { snapshot.Node.Kubelet.Health.Result = facts.Refused },
		"cgroup":      func(snapshot *facts.Snapshot) { snapshot.Node.Runtime.CRI.Value.CgroupDriver = "cgroupfs" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, healthyWorker)
			s.verifyTimeout = 0
			s.withProxy()
			s.scene(func(snapshot *facts.Snapshot) {
				if s.hasProxyFix() {
					harm(snapshot)
				}
			})
			outcome, err := s.fixAll()
			if err == nil || !strings.Contains(err.Error(), name) || !outcome.RolledBack || s.hasProxyFix() {
				t.Errorf("got %v, %+v", err, outcome.Fixes)
			}
			if len(s.systemd.restarted) != 2 {
				t.Errorf("restarts: %v", s.systemd.restarted)
			}
			s.expectStatus(fix.RolledBack)
		})
	}
}

func TestARollbackLeavesEarlierRounds(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withoutLocalhost()
	s.withProxy()
	s.scene(func(snapshot *facts.Snapshot) {
		if s.looks == 1 {
			snapshot.Node.Runtime.Proxy.Value = facts.Proxy{}
		}
		if s.hasProxyFix() {
			snapshot.Node.Runtime.CRI.State = facts.Failed
		}
	})
	s.systemd.onRestart = func(string) string { return "failed" }
	outcome, _ := s.fixAll()
	expectResult(t, outcome, checkid.HostLocalhost, fix.Verified, "")
	expectResult(t, outcome, checkid.RuntimeProxy, fix.Failed, "rolled back")
	s.expectStatus(fix.Unverified)
	_, err := Undo(t.Context(), s.options(), "", false)
	must(t, err)
	expectFile(t, s.root+"/etc/hosts", "")
}

func TestNothingIsPlannedFromHalfASnapshot(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withoutLocalhost()
	s.scene(func(snapshot *facts.Snapshot) { snapshot.MarkUnfinished(facts.FromKubelet, "too slow") })
	s.expectRefusal("the node was not read completely (the kubelet)")
}

func TestUnreadFactsNeitherVerifyNorRollBack(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.verifyTimeout = 0
	s.withoutLocalhost()
	s.scene(func(snapshot *facts.Snapshot) {
		if s.looks > 1 {
			snapshot.Node.Runtime = facts.Runtime{}
			snapshot.MarkUnfinished(facts.FromRuntime, "too slow")
		}
	})
	outcome, _ := s.fixAll()
	expectResult(t, outcome, checkid.HostLocalhost, fix.Failed, "could not be read in time")
	s.expectStatus(fix.Unverified)
}

func TestAFileThatCannotBeReplacedCostsOnlyItsOwnFix(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withoutLocalhost()
	s.withoutForwarding()
	must(t, os.Link(s.root+"/etc/hosts", s.root+"/etc/hosts.link"))
	options := s.options()
	for _, options.DryRun = range []bool{true, false} {
		outcome, err := Fix(t.Context(), options, fix.Request{All: true})
		if err == nil {
			t.Error("it succeeded")
		}
		expectResult(t, outcome, checkid.HostLocalhost, fix.Refused, "hard links")
	}
	expectFile(t, s.root+forwarding, "1\n")
}

func TestAFailedStepHoldsBackOnlyItsOwnFixAndIsResumed(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withoutLocalhost()
	s.withoutForwarding()
	s.ui.onStep = func() {
		s.write(t, "/etc/hosts", "theirs\n", 0o644)
		s.ui.onStep = nil
	}
	outcome, err := s.fixAll()
	if err == nil {
		t.Error("it succeeded")
	}
	expectResult(t, outcome, checkid.HostLocalhost, fix.Failed, "changed by someone else")
	expectResult(t, outcome, checkid.SysctlIPForward, fix.Verified, "")
	s.expectStatus(fix.Running)

	s.write(t, "/etc/hosts", "", 0o644)
	resumed, err := s.fixAll()
	must(t, err)
	if resumed.Run != outcome.Run {
		t.Errorf("%s was not resumed", outcome.Run)
	}
	expectResult(t, resumed, checkid.HostLocalhost, fix.Verified, "")
	s.expectStatus(fix.Done)
}

// interruptedBeforeRestart returns a node on which the proxy's files are written, and containerd is not restarted yet.
func interruptedBeforeRestart(t *testing.T) *story {
	s := newStory(t, healthyWorker)
	s.withProxy()
	ctx, interrupt := context.WithCancel(t.Context())
	steps := 0
	s.ui.onStep = func() {
		if steps++; steps == 2 {
			interrupt()
		}
	}
	if _, err := Fix(ctx, s.options(), fix.Request{All: true, Names: s.named}); err == nil || len(s.systemd.restarted) > 0 {
		t.Fatalf("it was not interrupted: %v", err)
	}
	return s
}

func TestAnInterruptedFixIsResumed(t *testing.T) {
	s := interruptedBeforeRestart(t)
	outcome, err := s.fixAll()
	must(t, err)
	expectResult(t, outcome, checkid.RuntimeProxy, fix.Verified, "")
	if len(s.systemd.restarted) != 1 {
		t.Errorf("restarts: %v", s.systemd.restarted)
	}
}

func TestResumingDoesNotRestartIntoUnseenChanges(t *testing.T) {
	s := interruptedBeforeRestart(t)
	s.editTOML("oom_score = 5")
	if _, err := s.fixAll(); err == nil || !strings.Contains(err.Error(), "oom_score") || len(s.systemd.restarted) > 0 {
		t.Errorf("got %v, and the restarts %v", err, s.systemd.restarted)
	}
}

// A guard that refused the ordinary faults would be safe, and useless.
func TestTheGuardLetsTheRecordedRepairsThrough(t *testing.T) {
	for _, name := range fixtures.Names(t) {
		s := newStory(t, name)
		options := s.options()
		options.DryRun = true
		options.Gather.NoNetwork = true
		outcome, _ := Fix(t.Context(), options, fix.Request{All: true})
		for _, f := range outcome.Fixes {
			if strings.Contains(f.Detail, "after a restart") || strings.Contains(f.Detail, "never run") {
				t.Errorf("%s: %s", name, f.Detail)
			}
		}
	}
}

func TestResumingDoesNotTakeALaterEditForItsOwn(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withCgroupfs()
	ctx, interrupt := context.WithCancel(t.Context())
	s.ui.onStep = interrupt
	if _, err := Fix(ctx, s.options(), fix.Request{All: true}); err == nil {
		t.Fatal("it was not interrupted")
	}
	s.editTOML(runcOptions + "SystemdCgroup = true\nBinaryName = '/nope'")
	if _, err := s.fixAll(); err == nil || len(s.systemd.restarted) > 0 {
		t.Errorf("got %v, and the restarts %v", err, s.systemd.restarted)
	}
}

func TestASymptomThatCannotBeSeenHasNotCleared(t *testing.T) {
	s := newStory(t, "scheduler-stale")
	s.verifyTimeout = 0
	s.scene(func(snapshot *facts.Snapshot) {
		if len(s.runtime.stopped) > 0 {
			snapshot.Node.Container(facts.Scheduler).Started = time.Now()
			snapshot.Cluster.Leases.State = facts.TimedOut
		}
	})
	outcome, _ := s.fixAll()
	expectResult(t, outcome, checkid.ComponentStale, fix.Failed, "applied, but")
}

func TestADaemonThatStartsAndExitsIsNotVerified(t *testing.T) {
	s := newStory(t, healthyWorker)
	const upAtLook = 2
	s.scene(func(snapshot *facts.Snapshot) {
		if s.looks != upAtLook && s.looks < upAtLook+3 {
			snapshot.Node.Kubelet.Unit.Value.Active = "inactive"
			snapshot.Node.Kubelet.Health.Result = facts.Refused
		}
	})
	_, err := s.fixAll()
	must(t, err)
	if s.looks < upAtLook+3 {
		t.Errorf("it stopped after %d looks", s.looks)
	}
}
