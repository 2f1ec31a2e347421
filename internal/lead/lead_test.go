package lead

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

const manifest = `apiVersion: v1
kind: Pod
spec:
  containers:
  - command:
    - kube-apiserver
    - --etcd-cafile=/etc/kubernetes/pki/other-ca.crt
    - --etcd-certfile=/etc/kubernetes/pki/client.crt
    - --etcd-servers=https://127.0.0.1:2379
    - --oidc-issuer-url=https://login.example
    - --audit-log-path=/var/log/audit/api.log
    - --secure-port=6444
    - --token=s3cr3t-value
    - --event-ttl=often
    volumeMounts:
    - mountPath: /etc/kubernetes/pki
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
# maxPods: 3
imageGCHighThresholdPercent: 150
imageMinimumGCAge: 0s
systemReserved:
  memory: 2Ti
clusterDNS:
- not-an-address
`

const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.kata.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
    BinaryName = "/usr/bin/other"
`

const corefile = `.:53 {
    errors
    forwart . /etc/resolv.conf
}
`

// firstPlaced describes the first lead that has a line, or else the first lead.
func firstPlaced(leads []facts.Lead) string {
	for _, lead := range leads {
		if len(lead.SetIn) > 0 {
			at := lead.SetIn[0]
			return fmt.Sprintf("%s %s at %d: %s=%s guessed=%t", lead.Kind, lead.Name, at.Line, at.Name, at.Value, lead.Guessed)
		}
	}
	if len(leads) > 0 {
		return fmt.Sprintf("%s %s", leads[0].Kind, leads[0].Name)
	}
	return ""
}

func TestFind(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ document, err, want string }{
		{
			manifest, `Error: invalid argument "often" for "--event-ttl" flag: time: invalid duration "often"`,
			"setting --event-ttl at 14: --event-ttl=often guessed=false",
		},
		{
			manifest, `Error: --token is not allowed here`,
			"setting --token at 13: --token=[hidden",
		},
		{
			manifest, `ensureLogFile: mkdir /var/log/audit: read-only file system`,
			"file /var/log/audit at 11: --audit-log-path=/var/log/audit/api.log",
		},
		{
			manifest, `Get "https://login.example/.well-known": dial tcp: lookup login.example on 192.0.2.1:53: no such host`,
			"host login.example at 10: --oidc-issuer-url=https://login.example",
		},
		{
			manifest, `failed to connect to {Addr: "127.0.0.1:2379", }. Err: x509: certificate signed by unknown authority"`,
			"certificate 127.0.0.1:2379 at 7: --etcd-cafile=/etc/kubernetes/pki/other-ca.crt",
		},
		{
			manifest, `failed to connect to {Addr: "127.0.0.1:2379", }. Err: remote error: tls: bad certificate"`,
			"certificate 127.0.0.1:2379 at 8: --etcd-certfile=",
		},
		{
			manifest, `dial tcp 127.0.0.1:2379: connect: connection refused`,
			"address 127.0.0.1:2379 at 9: --etcd-servers=",
		},
		{
			manifest, `failed to listen on 0.0.0.0:6444: listen tcp 0.0.0.0:6444: bind: address already in use`,
			"listen 0.0.0.0:6444 at 12: --secure-port=6444",
		},
		{manifest, `kube-apiserver: context canceled in the Pod`, ""},
		{
			kubeletConfig, `invalid configuration: imageGCHighThresholdPercent (--image-gc-high-threshold) 150 must be between 0 and 100`,
			"setting imageGCHighThresholdPercent at 5: imageGCHighThresholdPercent=150 guessed=false",
		},
		{
			kubeletConfig, `invalid Node Allocatable configuration. Resource \"memory\" has a reservation of {{2199128113152 0}}`,
			"setting systemReserved.memory at 8: systemReserved.memory=2Ti guessed=false",
		},
		{kubeletConfig, `the reservation exceeds the memory`, "setting systemReserved.memory at 8: systemReserved.memory=2Ti guessed=true"},
		{
			kubeletConfig, `cannot parse "not-an-address"`,
			"setting clusterDNS at 10: clusterDNS=not-an-address guessed=false",
		},
		{kubeletConfig, `maxPods is too low`, ""},
		{"secret:\n  c2VjcmV0c2VjcmV0==\n", `Corefile: line 2: bad`, "setting [hidden] at 2: [hidden]= "},
		{`"type": "bridge",`, `plugin type="bridge" failed (add): no IP addresses available in range set`, ""},
		{"a: 1\nmode: x: y\n", `yaml: line 2: mapping values are not allowed in this context`, "setting mode at 2"},
		{"a: 1\nmode: x\n", `yaml: line 2: mapping values are not allowed in this context`, ""},
		{kubeletConfig, `failed to run Kubelet: open /dev/kmsg: no such file or directory`, "file /dev/kmsg"},
		{
			containerdConfig, `unable to retrieve OCI runtime error (open /run/containerd/x/log.json: no such file or directory): ` +
				`fork/exec /usr/bin/other: no such file or directory: unknown`,
			"program /usr/bin/other at 5: BinaryName=/usr/bin/other",
		},
		{
			containerdConfig, `runtime "io.containerd.kata.v2" binary not installed "containerd-shim-kata-v2": file does not exist`,
			"program containerd-shim-kata-v2 at 3: runtime_type=io.containerd.kata.v2",
		},
		{
			corefile, `/etc/coredns/Corefile:3 - Error during parsing: Unknown directive 'forwart'`,
			"setting forwart at 3: forwart=",
		},
		{
			"", `services is forbidden: User "system:serviceaccount:a:b" cannot list resource "services" in API group "" `,
			"permission system:serviceaccount:a:b services",
		},
		{"", `nodes "w1" is forbidden: User "system:anonymous" cannot get resource "nodes" in API group ""`, ""},
	} {
		entries := Entries(&Document{Source: "/file", Name: "Corefile", Text: test.document})
		got := firstPlaced(Find(facts.ProgramError{Text: test.err, Fatal: true}, entries))
		if !strings.HasPrefix(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s\n got %s\nwant %s", test.err, got, test.want)
		}
	}
}

func TestOnlyAFatalErrorBlamesASetting(t *testing.T) {
	t.Parallel()
	entries := Entries(&Document{Source: "/file", Text: kubeletConfig})
	if leads := Find(facts.ProgramError{Text: "cgroupDriver is deprecated"}, entries); len(leads) > 0 {
		t.Errorf("got %+v", leads)
	}
}

func TestAnEditAfterTheErrorOutdatesItsLead(t *testing.T) {
	t.Parallel()
	failed := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for changed, want := range map[time.Duration]bool{-time.Second: false, time.Second: true} {
		entries := Entries(&Document{Source: "/file", Text: kubeletConfig, Changed: failed.Add(changed)})
		leads := Find(facts.ProgramError{Text: "bad cgroupDriver", Time: failed, Fatal: true}, entries)
		if len(leads) != 1 || leads[0].Outdated != want {
			t.Errorf("changed %s after the error: got %+v", changed, leads)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add(manifest, `invalid argument "often" for "--event-ttl" flag`)
	f.Add(corefile, `Corefile:3 - open /etc/resolv.conf: permission denied`)
	f.Fuzz(func(t *testing.T, document, text string) {
		entries := Entries(&Document{Source: "/file", Name: "Corefile", Text: document})
		for _, lead := range Find(facts.ProgramError{Text: text, Fatal: true}, entries) {
			if len(lead.SetIn) > maxEntries {
				t.Errorf("%d entries", len(lead.SetIn))
			}
		}
	})
}

func TestTheLastErrorOfAStoppedProgramIsNotFatal(t *testing.T) {
	for _, test := range []struct {
		status int32
		level  facts.LogLevel
		fatal  bool
	}{{2, facts.LogError, false}, {1, facts.LogError, true}, {2, facts.LogFatal, true}, {2, facts.LogPlain, true}} {
		var r Report
		log := facts.Log{Lines: []facts.LogLine{{Level: test.level, Text: "error: nodePortAddresses is unset"}}}
		r.addCrash(&facts.Snapshot{}, &corev1.ContainerStateTerminated{ExitCode: test.status, Reason: "Error"}, log)
		if len(r.Errors) != 1 || r.Errors[0].Fatal != test.fatal {
			t.Errorf("%+v: got %+v", test, r.Errors)
		}
	}
}
