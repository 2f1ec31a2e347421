package checks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// proofCase is a changed recording, and what one check must then say.
type proofCase struct {
	recording string // healthy, if empty
	change    func(*facts.Snapshot)
	id        string
	want      string // the status, and "repair" or "opt-in" if there is a fix
}

func runProofCases(t *testing.T, cases map[string]proofCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.recording == "" {
				test.recording = "healthy"
			}
			s := fixtures.Snapshot(t, test.recording)
			test.change(s)
			var got, summaries []string
			for _, f := range Run(s, Options{}) {
				if string(f.ID) != test.id {
					continue
				}
				verdict := string(f.Status)
				if f.Fix != nil && f.Remedy.OptIn {
					verdict += " opt-in"
				} else if f.Fix != nil {
					verdict += " repair"
				}
				got = append(got, verdict)
				summaries = append(summaries, f.Summary)
			}
			if diff := cmp.Diff([]string{test.want}, slices.Compact(got)); diff != "" {
				t.Errorf("%q (-want +got):\n%s", summaries, diff)
			}
		})
	}
}

func TestACNIFileIsMovedOnlyWithProof(t *testing.T) {
	t.Parallel()
	flannel := cniFile("05-flannel", "flannel")
	calico := cniFile("10-calico", "calico")
	podman := cniFile("87-podman", "bridge", "10.88.0.0/16")
	inRange := cniFile("90-sample", "bridge", "10.244.0.0/24")
	runProofCases(t, map[string]proofCase{
		"a leftover before podman's bridge": {
			change: withCNIFiles(flannel, podman), id: "cni.config", want: "fail",
		},
		"a leftover before loopback": {
			change: withCNIFiles(flannel, cniFile("99-loopback", "loopback")), id: "cni.config", want: "fail",
		},
		"a leftover, podman's bridge, and then the cluster's own": {
			change: withCNIFiles(flannel, podman, inRange), id: "cni.config", want: "fail",
		},
		"a flannel that may only be down, before a bridge in the pod CIDR": {
			change: withCNIFiles(flannel, inRange), id: "cni.config", want: "fail opt-in",
		},
		"a leftover before the installed plugin": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				withCNIFiles(flannel, calico)(s)
			},
			id: "cni.config", want: "fail repair",
		},
		"Calico before a sample in the pod CIDR, with the API down": {
			change: func(s *facts.Snapshot) {
				withCNIFiles(calico, inRange)(s)
				s.Cluster = facts.Cluster{}
			},
			id: "cni.config", want: "pass",
		},
		"an unknown plugin before a sample in the pod CIDR": {
			change: withCNIFiles(cniFile("10-aws", "aws-cni"), inRange), id: "cni.config", want: "pass",
		},
		"podman's bridge before the cluster's own": {
			change: withCNIFiles(podman, inRange), id: "cni.config", want: "fail opt-in",
		},
		"Multus under another name, and one pod's mistyped annotation": {
			recording: "cni-leftover",
			change:    failInMultus(`Multus: cannot find a network-attachment-definition (typo)`),
			id:        "cni.config", want: "pass",
		},
		"Multus without its credentials": {
			recording: "cni-leftover",
			change:    failInMultus(`Multus: error getting pod: Unauthorized`),
			id:        "cni.config", want: "fail opt-in",
		},
		"a name with a space": {
			change: func(s *facts.Snapshot) { s.Node.CNI.Configs[0].InvalidName = true },
			id:     "cni.config", want: "fail",
		},
		"a chained loopback": {
			change: func(s *facts.Snapshot) {
				config := &s.Node.CNI.Configs[0]
				config.Plugins = append([]string{"loopback"}, config.Plugins...)
			},
			id: "cni.loaded", want: "pass",
		},
		"a new file, while the loaded one works": {
			change: withCNIFiles(calico), id: "cni.loaded", want: "warn opt-in",
		},
		"no binary directory": {
			change: func(s *facts.Snapshot) { s.Node.CNI.BinDirs = nil },
			id:     "cni.plugins", want: "skip",
		},
		"a copy with /usr, but without the plugins": {
			change: func(s *facts.Snapshot) {
				s.Root, s.RootHolds = "/copy", []string{"/etc", "/usr", "/var"}
				s.Node.CNI.Binaries = map[string][]string{"/usr/lib/cni": {}, "/opt/cni/bin": {}}
			},
			id: "cni.plugins", want: "skip",
		},
		"a binary directory of the owner's choice": {
			change: func(s *facts.Snapshot) {
				s.Node.CNI.BinDirs = []string{"/srv/cni"}
				s.Node.CNI.Binaries["/srv/cni"] = nil
			},
			id: "cni.plugins", want: "fail opt-in",
		},
	})
}

func cniFile(name, plugin string, subnets ...string) facts.CNIConfig {
	file := facts.File{Path: "/etc/cni/net.d/" + name + ".conflist", Outcome: facts.Outcome{State: facts.OK}}
	return facts.CNIConfig{File: file, Name: name, Plugins: []string{plugin}, Subnets: subnets}
}

func withCNIFiles(configs ...facts.CNIConfig) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) { s.Node.CNI.Configs = configs }
}

func failInMultus(message string) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) {
		s.Node.CNI.Configs[0] = cniFile("00-multus", "multus")
		failSandboxes(s, `plugin type="multus" failed (add): `+message)
	}
}

// failSandboxes changes the error of the sandboxes that fail in a recording.
func failSandboxes(s *facts.Snapshot, message string) {
	for i := range s.Cluster.Events.Value {
		if event := &s.Cluster.Events.Value[i]; event.Reason == "FailedCreatePodSandBox" {
			event.Message = "Failed to create pod sandbox: failed to setup network for sandbox: " + message
		}
	}
}

func TestAFirewallThatWorksPasses(t *testing.T) {
	t.Parallel()
	fromNodes := facts.Match{Field: "saddr", Values: []string{"192.0.2.0/24"}}
	translated := facts.Match{Field: "status", Values: []string{"dnat"}}
	runProofCases(t, map[string]proofCase{
		"only nodes": {
			change: acceptOnly(fromNodes), id: "firewall.ports", want: "fail opt-in",
		},
		"nodes, and what was DNATed": {
			change: acceptOnly(fromNodes, translated), id: "firewall.ports", want: "pass",
		},
		"nodes, and what was DNATed, in iptables' words": {
			change: acceptOnly(fromNodes, facts.Match{Field: "state", Values: []string{"established", "dnat"}}),
			id:     "firewall.ports", want: "pass",
		},
		"nodes, and what was DNATed, under IPVS": {
			change: func(s *facts.Snapshot) {
				acceptOnly(fromNodes, translated)(s)
				service := facts.Address{Interface: "kube-ipvs0", Prefix: netip.MustParsePrefix("10.96.0.1/32")}
				s.Node.Network.Value.Addresses = append(s.Node.Network.Value.Addresses, service)
			},
			id: "firewall.ports", want: "fail opt-in",
		},
		"no IPv4 in an IPv6 cluster": {
			change: func(s *facts.Snapshot) {
				acceptOnly()(s)
				s.Cluster.Nodes.Value[0].Status.Addresses[0].Address = "fd00::11"
				s.Cluster.Nodes.Value[1].Status.Addresses[0].Address = "fd00::21"
			},
			id: "firewall.ports", want: "skip",
		},
	})
}

func acceptOnly(matches ...facts.Match) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) {
		chain := facts.Chain{Backend: "nft", Family: "inet", Table: "site", Name: "input", Hook: "input", Policy: "drop"}
		for _, match := range matches {
			chain.Rules = append(chain.Rules, facts.Rule{Matches: []facts.Match{match}, Verdict: "accept"})
		}
		s.Node.Firewall.Value.Chains = []facts.Chain{chain}
	}
}

func TestCoreDNSThatWorksOrMovesDoesNotFail(t *testing.T) {
	t.Parallel()
	unanswered := facts.Probe{Target: "10.96.0.10", Result: facts.Timeout}
	runProofCases(t, map[string]proofCase{
		"the Helm chart's label": {
			change: func(s *facts.Snapshot) {
				changeCoreDNS(s, func(pod *corev1.Pod) {
					pod.Labels["k8s-app"] = "coredns"
					pod.OwnerReferences = nil
				})
			},
			id: "coredns.ready", want: "pass",
		},
		"any other label": {
			change: func(s *facts.Snapshot) {
				changeCoreDNS(s, func(pod *corev1.Pod) { pod.Labels["k8s-app"] = "site" })
			},
			id: "coredns.ready", want: "pass",
		},
		"every pod is being evicted": {
			change: evictCoreDNS, id: "coredns.ready", want: "warn",
		},
		"the pods went between two requests": {
			change: dropCoreDNS, id: "coredns.ready", want: "warn",
		},
		"the pods are gone, and no controller notices": {
			change: func(s *facts.Snapshot) {
				dropCoreDNS(s)
				letAnHourPass(s)
				s.Cluster.Leases.Value = nil
			},
			id: "coredns.ready", want: "fail",
		},
		"a query during an eviction": {
			change: func(s *facts.Snapshot) {
				letAnHourPass(s)
				evictCoreDNS(s)
				s.Cluster.DNSQuery = unanswered
			},
			id: "dns.service", want: "warn",
		},
		"a query beside a pod that has been terminating for an hour": {
			change: func(s *facts.Snapshot) {
				ready := slices.Clone(s.Cluster.Pods.Value)
				evictCoreDNS(s)
				s.Cluster.Pods.Value = append(s.Cluster.Pods.Value, ready...)
				letAnHourPass(s)
				s.Cluster.DNSQuery = unanswered
			},
			id: "dns.service", want: "fail",
		},
	})
}

func changeCoreDNS(s *facts.Snapshot, change func(*corev1.Pod)) {
	for i := range s.Cluster.Pods.Value {
		if pod := &s.Cluster.Pods.Value[i]; facts.IsCoreDNS(pod) {
			change(pod)
		}
	}
}

func evictCoreDNS(s *facts.Snapshot) {
	deadline := metav1.NewTime(s.Cluster.ServerTime.Add(30 * time.Second))
	changeCoreDNS(s, func(pod *corev1.Pod) { pod.DeletionTimestamp = &deadline })
}

func dropCoreDNS(s *facts.Snapshot) {
	s.Cluster.Pods.Value = slices.DeleteFunc(s.Cluster.Pods.Value, func(pod corev1.Pod) bool {
		return facts.IsCoreDNS(&pod)
	})
}

func letAnHourPass(s *facts.Snapshot) {
	s.Taken = s.Taken.Add(time.Hour)
	s.Cluster.ServerTime = s.Cluster.ServerTime.Add(time.Hour)
	for i := range s.Cluster.Leases.Value {
		s.Cluster.Leases.Value[i].Renewed = s.Cluster.ServerTime
	}
}

func TestTheRuntimeIsChangedOnlyWithProof(t *testing.T) {
	t.Parallel()
	runProofCases(t, map[string]proofCase{
		"CRI is disabled on a node": {
			change: disableCRI, id: "runtime.config", want: "fail repair",
		},
		"CRI is disabled in the file, and still served": {
			change: func(s *facts.Snapshot) { setRuntime(s, facts.DisabledCRI, "cri") },
			id:     "runtime.config", want: "warn opt-in",
		},
		"Docker's containerd beside cri-dockerd": {
			change: func(s *facts.Snapshot) {
				disableCRI(s)
				removeKubernetes(s)
				s.Intent.Join = &facts.Join{}
				s.Node.Runtime.OtherSockets = []string{"/run/cri-dockerd.sock"}
			},
			id: "runtime.config", want: "skip",
		},
		"Docker's containerd on a machine without Kubernetes": {
			change: func(s *facts.Snapshot) {
				disableCRI(s)
				removeKubernetes(s)
			},
			id: "runtime.config", want: "warn opt-in",
		},
		"CRI-O was installed, and never started": {
			recording: "unit-stopped",
			change: func(s *facts.Snapshot) {
				removeKubernetes(s)
				s.Intent.Join = &facts.Join{}
				s.Node.Runtime.Kind = facts.CRIO
				s.Node.Runtime.OtherInstalled = true
			},
			id: "runtime.unit", want: "fail repair",
		},
		"a runtime that another unit starts": {
			change: func(s *facts.Snapshot) { s.Node.Runtime.Unit.Value.Enabled = "disabled" },
			id:     "runtime.unit", want: "warn opt-in",
		},
		"a cgroup driver that is being changed": {
			change: func(s *facts.Snapshot) {
				setRuntime(s, facts.SystemdCgroup, "false")
				s.Node.Runtime.Config.Files[0].Changed = s.Taken
			},
			id: "runtime.cgroup-driver", want: "warn opt-in",
		},
		"Kata as the default runtime": {
			change: func(s *facts.Snapshot) {
				setRuntime(s, facts.RuntimeType, "io.containerd.kata.v2")
				s.Node.Runtime.CRI.Value.CgroupDriver = "cgroupfs"
			},
			id: "runtime.cgroup-driver", want: "skip",
		},
		"a sandbox image of the owner's choice": {
			recording: "runtime-sandbox-image",
			change: func(s *facts.Snapshot) {
				for i := range s.Node.Images {
					image := &s.Node.Images[i]
					image.Name = strings.Replace(image.Name, "/pause:", "/hardened/pause:", 1)
				}
			},
			id: "runtime.sandbox-image", want: "fail opt-in",
		},
		"a proxy, and a sandbox that fails at another URL": {
			recording: "cni-leftover",
			change:    failBehindProxy("https://ipam.example.com/"),
			id:        "runtime.proxy", want: "warn opt-in",
		},
		"a proxy that keeps the CNI plugin from the API server": {
			recording: "cni-leftover",
			change:    failBehindProxy("https://10.96.0.1:443/apis"),
			id:        "runtime.proxy", want: "fail repair",
		},
		"a registry that only dockerd knows the way to": {
			recording: "runtime-tls-intercepted",
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Kind = facts.CRIDockerd },
			id:        "registry.reachable", want: "skip",
		},
	})
}

func setRuntime(s *facts.Snapshot, name, value string) {
	config := &s.Node.Runtime.Config
	config.Settings = append(config.Settings, facts.Setting{Name: name, Value: value, Source: config.Files[0].Path})
}

func disableCRI(s *facts.Snapshot) {
	setRuntime(s, facts.DisabledCRI, "cri")
	s.Node.Runtime.CRI = facts.Missing[facts.CRI](facts.Outcome{State: facts.Failed, Error: "unknown service"})
	s.Node.Runtime.CRIUnimplemented = true
}

func failBehindProxy(url string) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) {
		s.Node.Runtime.Proxy = facts.Known(facts.Proxy{HTTPS: "http://proxy:3128"})
		failSandboxes(s, `Get "`+url+`": Forbidden`)
	}
}

func TestAKubeletThatIsBeingRestartedIsNoFailure(t *testing.T) {
	t.Parallel()
	snapshot := fixtures.Snapshot(t, "healthy-2")
	snapshot.Node.Kubelet.Unit.Value.Active = "deactivating"
	snapshot.Node.Kubelet.Health.Result = facts.Refused
	if got, want := verdicts(Run(snapshot, Options{})), []string{"warn kubelet.unit"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
