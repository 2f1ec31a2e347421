package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/fixtures"
)

func TestACheckThatSaysNothingIsUnknown(t *testing.T) {
	t.Parallel()
	silent := Check{ID: "test.silent", Run: func(*check.View) []finding.Finding { return nil }}
	findings := evaluate(check.NewView(fixtures.Snapshot(t, "healthy")), []Check{silent})
	if len(findings) != 1 || len(bugs(findings)) != 1 {
		t.Errorf("got %+v", findings)
	}
}

func TestEveryCheckGivesAVerdictOfItsOwn(t *testing.T) {
	t.Parallel()
	titles := map[checkid.ID]string{}
	for _, c := range All() {
		titles[c.ID] = c.Title
	}
	worker := fixtures.Snapshot(t, "healthy-2")
	forEachRecording(t, func(t *testing.T, r *recording) {
		alone := newMember("first", check.NewView(r.snapshot))
		pair := []*check.Member{alone, newMember("second", check.NewView(worker))}
		findings := slices.Concat(r.findings, compare(pair[:1]), compare(pair))
		for _, bug := range bugs(findings) {
			t.Error(bug)
		}
		for _, f := range findings {
			if f.Status == finding.Pass && f.Summary == titles[f.ID] {
				t.Errorf("%s passes with its title, and not with what it has seen", f.ID)
			}
		}
	})
}

func TestAHealthyWorkerSpeaksOnlyForItself(t *testing.T) {
	t.Parallel()
	clusterWide := map[checkid.ID]bool{}
	for _, c := range All() {
		clusterWide[c.ID] = c.Needs.Has(check.ClusterWide)
	}
	for _, f := range Run(fixtures.Snapshot(t, "healthy-2"), Options{}) {
		scoped := strings.Contains(f.Summary, "w1") || strings.Contains(f.Summary, "this node")
		switch {
		case f.Status != finding.Pass && f.Status != finding.Skip:
			t.Errorf("%s is %s, so the exit status is not 0: %s", f.ID, f.Status, f.Summary)
		case f.Status == finding.Pass && clusterWide[f.ID] && !scoped:
			t.Errorf("%s does not say that it has seen only one node: %s", f.ID, f.Summary)
		}
	}
}

func TestNoLoginPassesWhileTheAPIServerIsDown(t *testing.T) {
	t.Parallel()
	unchanged := func(*facts.Snapshot) {}
	cases := map[string]proofCase{}
	for _, id := range []string{"kubeconfig.credentials", "rbac.cluster-admins", "kubelet.node-ip"} {
		cases[id] = proofCase{recording: "controlplane-etcd-down", change: unchanged, id: id, want: "unknown"}
	}
	runProofCases(t, cases)
}

func TestThePassOfSeveralNodesSaysWhoseValuesItHas(t *testing.T) {
	t.Parallel()
	var nodes MultiNode
	nodes.Add("cp1", fixtures.Snapshot(t, "healthy"))
	nodes.Add("w1", fixtures.Snapshot(t, "healthy-2"))
	findings := nodes.Run(Options{Only: []string{"kubelet.node-ip"}})
	if len(findings) != 1 || !strings.HasPrefix(findings[0].Summary, "On cp1") {
		t.Errorf("got %+v", findings)
	}
}

func TestALostFirstCollectorLeavesNoVerdictAndNoFix(t *testing.T) {
	t.Parallel()
	findings := Run(without(fixtures.Snapshot(t, "healthy"), facts.FromNodeFiles), Options{})
	for _, f := range findings {
		if f.Status != finding.Unknown && f.Status != finding.Skip || f.Fix != nil {
			t.Errorf("%s is %s: %s", f.ID, f.Status, f.Summary)
		}
	}
	if got := unexplained(findings); !slices.Equal(got, []string{"unknown host.access"}) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyEvidenceMakesACause(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recording string
		change    func(*facts.Snapshot)
		want      []string
	}{
		"a full disk beside a bad flag": {
			recording: "manifest-bad-value",
			change:    func(s *facts.Snapshot) { s.Node.Machine.Disks[0].FreeBytes = 0 },
			want:      []string{"fail host.disk", "fail component.running"},
		},
		"an owner's taint with the prefix of Kubernetes' own": {
			recording: "healthy",
			change: func(s *facts.Snapshot) {
				taint := corev1.Taint{Key: "node.kubernetes.io/role", Effect: corev1.TaintEffectNoSchedule}
				s.Cluster.Node("w1").Spec.Taints = []corev1.Taint{taint}
			},
		},
		"a kubelet that refuses cgroup v1": {
			recording: "healthy-2",
			change:    refuseCgroupV1,
			want:      []string{"fail host.cgroups"},
		},
		"CRI-O's sample file behind Calico's, while the API server is down": {
			recording: "manifest-unmounted",
			change:    withCNIFiles(cniFile("10-calico", "calico"), cniFile("11-crio", "bridge", "10.85.0.0/16")),
			want:      []string{"fail manifest.paths"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtures.Snapshot(t, test.recording)
			test.change(s)
			if diff := cmp.Diff(test.want, unexplained(Run(s, Options{}))); diff != "" {
				t.Errorf("the root causes differ (-want +got):\n%s", diff)
			}
		})
	}
}

func refuseCgroupV1(s *facts.Snapshot) {
	setVersion(s, "v1.35.0")
	s.Node.Machine.Cgroups.Value.Version = 1
	s.Node.Kubelet.Flags = slices.DeleteFunc(s.Node.Kubelet.Flags, func(flag facts.Setting) bool {
		return flag.Name == "pod-infra-container-image" // gone in 1.35
	})
	crashKubelet(s, "failed to validate kubelet configuration, error: kubelet is configured to not run on a host "+
		"using cgroup v1. cgroup v1 support is unsupported and will be removed in a future release, "+
		"path: &TypeMeta{Kind:,APIVersion:,}")
}
