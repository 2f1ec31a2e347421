package checks

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// The lab has no release after 1.34.
func TestNewerReleases(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		version string
		change  func(*facts.Snapshot)
		want    []string
	}{
		"a gate that is still there": {"v1.36.1", func(s *facts.Snapshot) { setKubelet(s, "featureGates.SidecarContainers", "true") }, nil},
		"a gate that is gone": {
			"v1.37.0", func(s *facts.Snapshot) { setKubelet(s, "feature-gates", "NodeSwap=true,SidecarContainers=true") },
			[]string{"warn component.feature-gates"},
		},
		"a flag of cAdvisor": {
			"v1.37.0", func(s *facts.Snapshot) {
				s.Node.Kubelet.Flags = append(s.Node.Kubelet.Flags, facts.Setting{Name: "containerd"})
			},
			[]string{"warn kubelet.flags"},
		},
		"a key that kdoctor does not know yet": {
			"v1.38.0", func(s *facts.Snapshot) {
				s.Node.Kubelet.UnknownKeys = facts.Settings{{Name: "clientCertificateKeyAlgorithm"}}
			},
			[]string{"warn host.stage"},
		},
	} {
		s := fixtures.Snapshot(t, "healthy")
		setVersion(s, test.version)
		setKubelet(s, "failCgroupV1", "false")
		s.Node.Kubelet.Flags = facts.Settings{{Name: "kubeconfig", Value: "/etc/kubernetes/kubelet.conf"}}
		test.change(s)
		if diff := cmp.Diff(test.want, verdicts(Run(s, Options{}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
