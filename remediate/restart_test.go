package remediate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
)

// runsAs gives containerd a process, and a unit that is older than that.
func (s *story) runsAs(command, environment, unit string) {
	const pid = 97
	dir := fmt.Sprintf("/proc/%d/", pid)
	s.write(s.t, dir+"cmdline", strings.ReplaceAll(command, " ", "\x00"), 0o644)
	s.write(s.t, dir+"environ", strings.ReplaceAll(environment, " ", "\x00"), 0o644)
	s.write(s.t, "/etc/systemd/system/containerd.service", "[Service]\n"+unit, 0o644)
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Runtime.Unit.Value.PID = pid
		snapshot.Node.Runtime.Unit.Value.Started = time.Now().Add(time.Hour)
	})
}

// editTOML changes containerd's file without a restart.
func (s *story) editTOML(text string) {
	s.write(s.t, containerdTOML, tomlBefore+text, 0o644)
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Runtime.Config.Files[0].Changed = snapshot.Node.Runtime.Unit.Value.Started.Add(time.Second)
	})
}

func TestContainerdIsNotRestartedIntoUnseenChanges(t *testing.T) {
	const start = "ExecStart=/usr/bin/containerd\n"
	for reason, change := range map[string]func(*story){
		"would not after a restart: containerd cannot load": func(s *story) {
			s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Runtime.Config.Files[0].State = facts.Invalid })
		},
		"would not load its configuration: bad type": func(s *story) {
			s.dump = func() (string, error) { return "", errors.New("bad type") }
		},
		"options.NoPivotRoot differs": func(s *story) { s.editTOML(runcOptions + "NoPivotRoot = true") },
		"options.BinaryName differs": func(s *story) {
			s.runtime.config = `{"containerd":{"runtimes":{"runc":{"options":{"BinaryName":"crun"}}}}}`
			s.editTOML("")
		},
		"oom_score may differ": func(s *story) { s.editTOML("oom_score = 5") },
		"root is now /elsewhere": func(s *story) {
			s.runsAs("/usr/bin/containerd", "", start)
			s.link("/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db", "/proc/97/fd/3")
			s.editTOML(`root = "/elsewhere"`)
		},
		"--log-level differs":   func(s *story) { s.runsAs("/usr/bin/containerd --log-level debug", "", start) },
		"variable GOGC differs": func(s *story) { s.runsAs("/usr/bin/containerd", "", start+"Environment=GOGC=1") },
		"HTTPS_PROXY differs":   func(s *story) { s.runsAs("/usr/bin/containerd", "HTTPS_PROXY=p", start) },
		"was replaced": func(s *story) {
			s.runsAs("/usr/bin/containerd", "", start)
			s.link("/usr/bin/containerd (deleted)", "/proc/97/exe")
		},
		"containerd.service changed": func(s *story) {
			s.runsAs("/usr/bin/containerd", "", start)
			s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Runtime.Unit.Value.Started = snapshot.Taken })
		},
		"config.yaml changed": func(s *story) {
			s.systemd.requiredBy = map[string][]string{"containerd.service": {"kubelet.service"}}
			s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Kubelet.ConfigFiles[0].Changed = snapshot.Taken })
		},
		"kubelet.service works now, but would not after a restart": func(s *story) {
			s.systemd.requiredBy = map[string][]string{"containerd.service": {"kubelet.service"}}
			s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Kubelet.ConfigFiles[0].State = facts.Invalid })
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := newStory(t, healthyWorker)
			s.withProxy()
			change(s)
			s.expectRefusal(reason)
		})
	}
}

func TestChangesThatMakeNoDifferenceDoNotStopARestart(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withProxy()
	s.runsAs("/usr/bin/containerd -l info", "A=1 INVOCATION_ID=2", "ExecStart=/usr/bin/containerd -l info\nEnvironment=A=1")
	s.runtime.config = `{"containerd":{"runtimes":{"runc":{"options":{"SystemdCgroup":true},"sandboxMode":"podsandbox"}}}}`
	s.editTOML("# a comment\n" + runcOptions + "SystemdCgroup = true")
	outcome, err := s.fixAll()
	must(t, err)
	expectResult(t, outcome, checkid.RuntimeProxy, fix.Verified, "")
}

func TestOnlyAFixThatIsNamedCanBeForced(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withCgroupfs()
	s.editTOML("oom_score = 5")
	outcome, _ := s.fix(fix.Request{All: true, Force: true})
	expectResult(t, outcome, checkid.RuntimeCgroupDriver, fix.Refused, "sudo kdoctor fix runtime.cgroup-driver --force")

	forced := fix.Request{Names: []string{"runtime.cgroup-driver"}, Force: true}
	dump := s.dump
	s.dump = func() (string, error) { return "", errors.New("bad type") }
	outcome, _ = s.fix(forced)
	expectResult(t, outcome, checkid.RuntimeCgroupDriver, fix.Refused, "would not load")

	s.dump = dump
	outcome, _ = s.fix(forced)
	expectResult(t, outcome, checkid.RuntimeCgroupDriver, fix.Verified, "")
}

func TestOtherUnitsAreNotRestartedUnasked(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withCgroupfs()
	s.systemd.active["docker.service"] = "active"
	s.systemd.requiredBy = map[string][]string{"containerd.service": {"docker.service", "inactive.service"}}
	s.expectRefusal("restarts docker.service together")
}

func TestThePlanNamesTheUnitsThatRestartToo(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withProxy()
	s.systemd.active["docker.service"] = "active"
	s.systemd.requiredBy = map[string][]string{"containerd.service": {"docker.service"}, "docker.service": {"kubelet.service"}}
	outcome, err := s.fix(fix.Request{Names: []string{"runtime.proxy"}})
	must(t, err)
	if got := outcome.Steps[len(outcome.Steps)-1].AlsoRestarts; !slices.Equal(got, []string{"docker.service", "kubelet.service"}) {
		t.Errorf("got %v", got)
	}
}

func TestAnEditThatContainerdRejectsIsRevertedWithoutARestart(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withProxy()
	s.dump = func() (string, error) {
		if s.hasProxyFix() {
			return "", errors.New("no")
		}
		return tomlBefore, nil
	}
	outcome, _ := s.fixAll()
	if !outcome.RolledBack || s.hasProxyFix() || len(s.systemd.restarted) > 0 {
		t.Errorf("got %+v, and the restarts %v", outcome.Fixes, s.systemd.restarted)
	}
	s.expectStatus(fix.RolledBack)
}

// withIdenticalCopy is a warning whose repair restarts the scheduler.
func (s *story) withIdenticalCopy() { s.withCopy(facts.Scheduler, func(*facts.Manifest) {}) }

func TestAStaticPodIsNotRestartedIntoUnseenChanges(t *testing.T) {
	for reason, change := range map[string]func(*facts.Snapshot){
		"/etc/extra.yaml changed": func(snapshot *facts.Snapshot) {
			file := facts.File{Outcome: facts.Outcome{State: facts.OK}, Path: "/etc/extra.yaml", Changed: snapshot.Taken}
			manifest := snapshot.Node.Manifest(facts.Scheduler)
			manifest.Paths = append(manifest.Paths, facts.PathFlag{Mounted: true, Host: file})
		},
		"kube-scheduler works now, but would not after a restart": func(snapshot *facts.Snapshot) {
			snapshot.Node.Kubeconfig(facts.Scheduler).State = facts.Invalid
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := newStory(t, healthyControlPlane)
			s.withIdenticalCopy()
			s.scene(change)
			outcome, _ := s.fix(fix.Request{Names: []string{"manifest.duplicate"}})
			expectResult(t, outcome, checkid.ManifestDuplicate, fix.Refused, reason)
		})
	}
}

func TestAKeyThatWasBroughtBackIsNoChange(t *testing.T) {
	for name, test := range map[string]struct{ fits, newCertificate, refused bool }{
		"the same key": {fits: true},
		"another key":  {refused: true},
		"another CA":   {fits: true, newCertificate: true, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, healthyControlPlane)
			s.withIdenticalCopy()
			s.scene(func(snapshot *facts.Snapshot) {
				pair := snapshot.Node.PKI[0]
				pair.Certificate.IsCA = true
				pair.Path = "/etc/extra.crt"
				pair.Key = facts.File{Outcome: facts.Outcome{State: facts.OK}, Path: "/etc/extra.key", Changed: snapshot.Taken}
				pair.KeyMatches = facts.Known(test.fits)
				if test.newCertificate {
					pair.Changed = snapshot.Taken
				}
				snapshot.Node.PKI = append(snapshot.Node.PKI, pair)
				manifest := snapshot.Node.Manifest(facts.Scheduler)
				manifest.Paths = append(manifest.Paths, facts.PathFlag{Mounted: true, Host: pair.Key})
				if s.read("/etc/kubernetes/manifests/kube-scheduler.yaml.bak") == "" {
					snapshot.Node.Container(facts.Scheduler).Started = time.Now()
				}
			})
			outcome, _ := s.fix(fix.Request{Names: []string{"manifest.duplicate"}})
			if test.refused {
				expectResult(t, outcome, checkid.ManifestDuplicate, fix.Refused, "/etc/extra.key changed")
			} else {
				expectResult(t, outcome, checkid.ManifestDuplicate, fix.Verified, "")
			}
		})
	}
}

func TestStartingTheKubeletDoesNotMoveEtcd(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.write(t, "/proc/5/comm", "etcd\n", 0o644)
	s.write(t, "/proc/5/cgroup", "0::/kubepods.slice/x\n", 0o644)
	s.write(t, "/proc/5/cmdline", "etcd\x00--data-dir=/var/lib/etcd", 0o644)
	s.write(t, "/proc/5/root/var/lib/etcd/member", "", 0o644)
	s.write(t, "/var/lib/etcd/member", "", 0o644)
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Kubelet.Unit.Value.Active = "inactive"
		snapshot.Node.Kubelet.Health.Result = facts.Refused
	})
	s.expectRefusal("moves etcd to the data in /var/lib/etcd")

	s.scene(func(snapshot *facts.Snapshot) { snapshot.Node.Manifest(facts.EtcdServer).State = facts.Invalid })
	s.expectRefusal("etcd runs, but no longer has a manifest")
}

// withCopy adds a manifest that sorts last, and so is the one that runs.
func (s *story) withCopy(component string, differ func(original *facts.Manifest)) {
	path := "/etc/kubernetes/manifests/" + component + ".yaml"
	s.write(s.t, path, "spec: {hostNetwork: true}\n", 0o600)
	s.write(s.t, path+".bak", "spec: {hostNetwork: false}\n", 0o600)
	s.scene(func(snapshot *facts.Snapshot) {
		if s.read(path+".bak") == "" {
			return
		}
		original := snapshot.Node.Manifest(component)
		backup := *original
		backup.Path += ".bak"
		original.Shadowed = true
		original.Mounts = slices.Clone(original.Mounts)
		differ(original)
		snapshot.Node.Manifests = append(snapshot.Node.Manifests, backup)
	})
}

func TestManifestsThatDifferAreAChoice(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.withCopy(facts.EtcdServer, func(original *facts.Manifest) {
		original.Digest = "other"
		for i := range original.Mounts {
			original.Mounts[i].Host.Path = strings.Replace(original.Mounts[i].Host.Path, "/var/lib/etcd", "/restore", 1)
		}
	})
	if outcome, _ := s.fixAll(); len(outcome.Steps) > 0 {
		t.Errorf("--all took it: %+v", outcome.Steps)
	}
	named := fix.Request{Names: []string{"manifest.duplicate"}}
	outcome, _ := s.fix(named)
	expectResult(t, outcome, checkid.ManifestDuplicate, fix.Refused, "would move it to /restore")

	named.Force = true
	options := s.options()
	options.DryRun = true
	outcome, err := Fix(t.Context(), options, named)
	must(t, err)
	if !strings.Contains(outcome.Steps[0].Diff, "+spec: {hostNetwork: true}") {
		t.Errorf("the plan does not show the difference: %+v", outcome.Steps)
	}
}

func TestTheTargetOfASymlinkIsNotMovedAway(t *testing.T) {
	s := newStory(t, healthyControlPlane)
	s.withCopy(facts.Scheduler, func(original *facts.Manifest) { original.Link = "kube-scheduler.yaml.bak" })
	if outcome, err := s.fixAll(); err != nil || len(outcome.Fixes) > 0 {
		t.Errorf("got %v, %+v", err, outcome.Fixes)
	}

	// Whatever a check believes, the planner looks for itself.
	s = newStory(t, healthyControlPlane)
	s.withIdenticalCopy()
	s.link("kube-scheduler.yaml.bak", "/etc/kubernetes/manifests/link")
	s.expectRefusal("would be left dangling")
}

func TestAContainerIsNotStoppedWithoutAKubelet(t *testing.T) {
	s := newStory(t, "scheduler-stale")
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Kubelet.Unit.Value.Active = "inactive"
		snapshot.Node.Kubelet.Health.Result = facts.Refused
	})
	outcome, _ := s.fix(fix.Request{Names: []string{"component.stale"}})
	expectResult(t, outcome, checkid.ComponentStale, fix.Refused, "nothing would start kube-scheduler again")
}

func TestAnImportThatWasRemovedIsAChange(t *testing.T) {
	s := newStory(t, healthyWorker)
	s.withProxy()
	s.write(t, containerdTOML, tomlBefore+`imports = ["/opt/imports/*.toml"]`, 0o644)
	s.write(t, "/opt/imports/README", "", 0o644)
	must(t, os.Chtimes(s.root+"/etc/containerd", time.Time{}, time.Unix(1, 0)))
	s.runtime.config = `{"containerd":{"runtimes":{"nvidia":{"runtimeType":"io.containerd.runc.v2"}}}}`
	s.expectRefusal("nvidia.runtimeType differs")
}

func TestAStartThatCannotSucceedIsRefusedBeforehand(t *testing.T) {
	s := newStory(t, "unit-stopped")
	s.dump = func() (string, error) { return "", errors.New("bad type") }
	outcome, _ := s.fix(fix.Request{Names: []string{"runtime.unit"}})
	expectResult(t, outcome, checkid.RuntimeUnit, fix.Refused, "would not load")
}
