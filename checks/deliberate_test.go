package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
)

// offers lists the problems, each with the kind of its fix.
func offers(findings []finding.Finding) []string {
	var lines []string
	for _, f := range findings {
		line := string(f.Status) + " " + string(f.ID)
		switch {
		case !f.IsProblem():
			continue
		case f.Remedy != nil && f.Remedy.OptIn:
			line += ", opt-in"
		case f.Remedy != nil:
			line += ", repair"
		}
		lines = append(lines, line)
	}
	return lines
}

type deliberateCase struct {
	from   string // a recording; healthy if empty
	change func(*facts.Snapshot)
	want   []string
}

func runDeliberate(t *testing.T, cases map[string]deliberateCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.from == "" {
				test.from = "healthy"
			}
			s := fixtures.Snapshot(t, test.from)
			test.change(s)
			if diff := cmp.Diff(test.want, offers(Run(s, Options{}))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestSwapThatMayBeWantedStaysOn(t *testing.T) {
	t.Parallel()
	cases := map[string]deliberateCase{
		"swap that was forgotten in fstab": {change: swapAtBoot, want: []string{"warn host.swap, repair"}},
		"allowed from the next start": {change: func(s *facts.Snapshot) {
			swapAtBoot(s)
			setNextKubelet(s, "failSwapOn", "false")
		}},
		"allowed until the next start": {
			change: func(s *facts.Snapshot) {
				swapAtBoot(s)
				setKubelet(s, "failSwapOn", "false")
				setNextKubelet(s, "failSwapOn", "true")
			},
			want: []string{"warn host.swap, opt-in"},
		},
		"turned on under a running kubelet": {change: turnSwapOn, want: []string{"warn host.swap, opt-in"}},
		"LimitedSwap alone": {
			change: func(s *facts.Snapshot) {
				turnSwapOn(s)
				setKubelet(s, "memorySwap.swapBehavior", "LimitedSwap")
				crashKubelet(s, "running with swap on is not supported")
			},
			want: []string{"fail host.swap, opt-in", "fail kubelet.unit"},
		},
	}
	for _, spelling := range []string{"false", "False", "FALSE", "f", "F", "0"} {
		cases["--fail-swap-on="+spelling] = deliberateCase{change: func(s *facts.Snapshot) {
			swapAtBoot(s)
			setKubelet(s, "failSwapOn", spelling)
		}}
	}
	runDeliberate(t, cases)
}

func TestTheKubeletsSettingsAreReplacedOnlyWithProof(t *testing.T) {
	t.Parallel()
	absent := facts.Outcome{State: facts.Absent}
	runDeliberate(t, map[string]deliberateCase{
		"resolvConf is /dev/null": {change: func(s *facts.Snapshot) {
			usePodResolver(s, "/dev/null", facts.Outcome{State: facts.Invalid, Error: "is a device, not a file"})
		}},
		"resolvConf is an empty file": {
			change: func(s *facts.Snapshot) { usePodResolver(s, "/etc/empty", facts.Outcome{State: facts.OK}) },
			want:   []string{"warn kubelet.resolv-conf, opt-in"},
		},
		"resolvConf is missing": {
			change: func(s *facts.Snapshot) { usePodResolver(s, "/etc/gone", absent) },
			want:   []string{"fail kubelet.resolv-conf, repair"},
		},
		"resolvConf is missing, and not yet in effect": {
			change: func(s *facts.Snapshot) {
				usePodResolver(s, "/etc/soon", absent)
				s.Node.Kubelet.ConfigFiles[0].Changed = s.Taken
			},
			want: []string{"warn kubelet.resolv-conf, opt-in"},
		},
		"the link of --node-ip is down": {
			change: func(s *facts.Snapshot) { setKubelet(s, "node-ip", "198.51.100.7") },
			want:   []string{"fail kubelet.node-ip, opt-in"},
		},
		"a removed flag, by kubeadm's version only": {
			change: func(s *facts.Snapshot) {
				s.Node.Kubelet.Program.Version = ""
				s.Node.Kubeadm.Version = "v1.35.0"
				s.Node.Machine.Cgroups.Value.Version = 2
			},
			want: []string{"warn kubelet.flags, opt-in"},
		},
		"stopped on a cordoned node": {
			change: func(s *facts.Snapshot) {
				s.Cluster.Node("cp1").Spec.Unschedulable = true
				s.Node.Kubelet.Health.Result = facts.Refused
				s.Node.Kubelet.Unit.Value.Active = "inactive"
				s.Node.Kubelet.Unit.Value.Sub = "dead"
			},
			want: []string{"fail kubelet.unit, opt-in", "warn node.cordon, opt-in"},
		},
		"static pods may refer to API objects": {change: func(s *facts.Snapshot) {
			setKubelet(s, "feature-gates", "A=true,PreventStaticPodAPIReferences=False")
			s.Node.Manifest(facts.Scheduler).References = []string{"Secret"}
		}},
		"a kubelet that is joining": {from: "healthy-2", change: func(s *facts.Snapshot) { becomeAnonymous(s, 5*time.Second) }},
		"a kubelet that stays anonymous": {
			from:   "healthy-2",
			change: func(s *facts.Snapshot) { becomeAnonymous(s, time.Hour) },
			want:   []string{"fail component.stale, repair"},
		},
	})
}

func TestAPodNetworkThatWorksKeepsItsKernelSettings(t *testing.T) {
	t.Parallel()
	runDeliberate(t, map[string]deliberateCase{
		"an unknown plugin without br_netfilter": {
			change: func(s *facts.Snapshot) {
				unloadNetfilter(s)
				s.Node.CNI.Configs[0].Bridge = ""
				s.Node.CNI.Configs[0].Plugins = []string{"ptp-like"}
				s.Node.Runtime.CRI.Value.LoadedPlugins = []string{"ptp-like"}
			},
			want: []string{"warn module.br-netfilter, opt-in"},
		},
		"a hardening file that Cilium overrules": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "cilium-cni")
				sysctl := s.Node.Kernel.Sysctls["net.ipv4.ip_forward"]
				sysctl.Boot = append(sysctl.Boot, facts.Setting{Value: "0", Source: "/etc/sysctl.d/zz-cis.conf"})
				s.Node.Kernel.Sysctls["net.ipv4.ip_forward"] = sysctl
			},
			want: []string{"warn sysctl.ip-forward, opt-in"},
		},
	})
}

func TestAControlPlaneThatWorksIsLeftAlone(t *testing.T) {
	t.Parallel()
	runDeliberate(t, map[string]deliberateCase{
		"a revoked admin.conf": {
			change: func(s *facts.Snapshot) { s.Node.Kubeconfig(facts.Admin).ClusterAdmin = facts.Known(false) },
			want:   []string{"fail rbac.cluster-admins, opt-in"},
		},
		"a super-admin.conf that was left to expire": {
			change: func(s *facts.Snapshot) {
				s.Node.Kubeconfig(facts.SuperAdmin).ClientCert.Certificate.NotAfter = s.Taken.Add(-time.Hour)
			},
			want: []string{"warn pki.expiry, opt-in"},
		},
		"a super-admin.conf for a tunnel that is closed": {
			change: func(s *facts.Snapshot) { moveServer(s, facts.SuperAdmin, "https://127.0.0.1:16443") },
			want:   []string{"warn kubeconfig.server, opt-in"},
		},
		"a server's name that does not answer": {
			change: func(s *facts.Snapshot) { moveServer(s, facts.Admin, "https://api.example.com:6443") },
			want:   []string{"fail kubeconfig.server, opt-in"},
		},
		"a removed flag that the running scheduler may have": {
			change: func(s *facts.Snapshot) {
				manifest := s.Node.Manifest(facts.Scheduler)
				manifest.Flags = append(manifest.Flags, facts.Setting{Name: "port", Value: "0", Source: manifest.Path})
				manifest.Changed = s.Taken
			},
			want: []string{"warn manifest.flags, opt-in"},
		},
		"a scheduler behind a script": {change: func(s *facts.Snapshot) {
			s.Node.Component(facts.Scheduler).Kubeconfig = nil
			s.Node.Manifest(facts.Scheduler).Changed = time.Time{}
		}},
		"a taint of one's own below node.kubernetes.io": {change: func(s *facts.Snapshot) {
			taint := corev1.Taint{Key: "node.kubernetes.io/role", Value: "ingress", Effect: corev1.TaintEffectNoSchedule}
			s.Cluster.Node("w1").Spec.Taints = []corev1.Taint{taint}
		}},
		"a serving certificate from another CA": {change: func(s *facts.Snapshot) { breakChain(s, "tls-cert-file") }},
		"an external etcd with two CAs": {change: func(s *facts.Snapshot) {
			useExternalEtcd(s, facts.Probe{Result: facts.Reached})
			breakChain(s, "etcd-certfile")
		}},
		"an external etcd that serves only gRPC": {change: func(s *facts.Snapshot) {
			useExternalEtcd(s, facts.Probe{Result: facts.Broken, Detail: "malformed HTTP response"})
		}},
		"an external etcd that refuses the certificate": {
			change: func(s *facts.Snapshot) {
				useExternalEtcd(s, facts.Probe{Result: facts.Broken, Detail: "remote error: tls: unknown certificate authority"})
				breakChain(s, "etcd-certfile")
			},
			want: []string{"fail pki.chain", "warn etcd.endpoint"},
		},
	})
}

func swapAtBoot(s *facts.Snapshot) {
	line := facts.Setting{Value: "/swap.img", Source: "/etc/fstab", Line: 2}
	s.Node.Machine.SwapAtBoot = []facts.SwapSource{{Setting: line, Kind: facts.SwapFstab}}
}

func setNextKubelet(s *facts.Snapshot, name, value string) {
	kubelet := &s.Node.Kubelet
	kubelet.NextSettings = append(slices.Clone(kubelet.Settings), facts.Setting{Name: name, Value: value})
}

func usePodResolver(s *facts.Snapshot, path string, outcome facts.Outcome) {
	setKubelet(s, "resolvConf", path)
	s.Node.Kubelet.ConfigFiles[0].Changed = time.Time{}
	s.Node.Kubelet.PodResolver = facts.ResolvConf{File: facts.File{Path: path, Outcome: outcome}}
}

// becomeAnonymous leaves a kubelet whose kubeconfig was written after its start, and which is still refused.
func becomeAnonymous(s *facts.Snapshot, running time.Duration) {
	kubelet := &s.Node.Kubelet
	kubelet.Unit.Value.Started = s.Taken.Add(-running)
	s.Node.Kubeconfig(facts.KubeletName).Changed = s.Taken.Add(-4 * time.Second)
	text := `Failed to watch: nodes "w1" is forbidden: User "system:anonymous" cannot list resource "nodes"`
	kubelet.Log.Lines = []facts.LogLine{{Time: s.Taken.Add(-time.Second), Level: facts.LogError, Text: text}}
}

func moveServer(s *facts.Snapshot, client, server string) {
	k := s.Node.Kubeconfig(client)
	k.Alternatives = []string{k.Server.Value}
	k.Server.Value = server
	k.Probe = facts.Probe{Target: server, Result: facts.Refused}
	k.Changed = time.Time{}
}

// breakChain makes the certificate behind a flag of the API server one that the CA beside it has not signed.
func breakChain(s *facts.Snapshot, flag string) {
	for i, pair := range s.Node.PKI {
		if pair.Path == s.Node.FlagPath(facts.APIServer, flag) {
			s.Node.PKI[i].Chains = facts.Known(false)
			s.Node.PKI[i].Changed = s.Taken.Add(-24 * time.Hour)
		}
	}
}

func useExternalEtcd(s *facts.Snapshot, probe facts.Probe) {
	node := &s.Node
	node.Manifests = slices.DeleteFunc(node.Manifests, func(m facts.Manifest) bool { return m.Component == facts.EtcdServer })
	node.Components = slices.DeleteFunc(node.Components, func(c facts.Component) bool { return c.Name == facts.EtcdServer })
	apiServer := node.Manifest(facts.APIServer)
	apiServer.Flags = append(apiServer.Flags, facts.Setting{Name: "etcd-servers", Value: "https://192.0.2.31:2379"})
	node.Etcd = facts.Etcd{External: []facts.Probe{probe}}
}
