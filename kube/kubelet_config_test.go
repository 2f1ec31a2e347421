package kube

import (
	"strconv"
	"testing"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
)

func TestRelativePathsStartWhereTheKubeletStartsThem(t *testing.T) {
	kubelet := below(t, map[string]string{
		kubeletUnit: "[Service]\nWorkingDirectory=/opt/k\nExecStart=/k --config=conf/k.yaml --config-dir=d --cert-dir pki",
		"/opt/k/conf/k.yaml": kubeletConfig + "resolvConf: pod-resolv.conf\nstaticPodPath: ../pods\ntlsCertFile: ''\n" +
			"authentication: {x509: {clientCAFile: ca.crt}}",
		"/opt/k/conf/pod-resolv.conf": "nameserver 192.0.2.1",
		"/opt/k/d/a.conf":             kubeletConfig + "tlsPrivateKeyFile: k.key",
	}).kubelet(t.Context())
	for name, want := range map[string]string{
		"resolvConf":                       "/opt/k/conf/pod-resolv.conf",
		"staticPodPath":                    "/opt/k/pods",
		"authentication.x509.clientCAFile": "/opt/k/conf/ca.crt",
		"tlsCertFile":                      "",
		"tlsPrivateKeyFile":                "/opt/k/k.key",
		"cert-dir":                         "/opt/k/pki",
	} {
		if got := kubelet.Settings.Value(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if len(kubelet.PodResolver.Nameservers) != 1 {
		t.Errorf("the pods' resolver is %+v", kubelet.PodResolver)
	}
}

func TestNullInADropInRestoresTheDefault(t *testing.T) {
	settings := below(t, map[string]string{
		kubeletUnit: "[Service]\nExecStart=/k --config-dir=/d",
		facts.KubeletConfigFile: kubeletConfig +
			"resolvConf: /gone\nport: 1\nmemorySwap: {swapBehavior: LimitedSwap}\nmaxPods: 1",
		"/d/a.conf": kubeletConfig + "resolvConf: null\nmemorySwap: ~\nmaxPods:",
		"/d/b.conf": kubeletConfig + "maxPods: 2",
	}).kubelet(t.Context()).Settings
	for name, want := range map[string]string{
		"resolvConf": "/etc/resolv.conf", "memorySwap.swapBehavior": "", "maxPods": "2", "port": "1",
	} {
		if got := settings.Value(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestFlagsAreFoundBehindAShell(t *testing.T) {
	script := func(text string) string { return "[/bin/sh, -ec, " + strconv.Quote(text) }
	for command, want := range map[string]string{
		script("exec kube-scheduler --kubeconfig=/k.conf") + "]":                                      "/k.conf",
		script("ulimit -n 9; /bin/kube-scheduler \\\n --kubeconfig '/k.conf' 2>&1 | tee -a /l") + "]": "/k.conf",
		script(`exec kube-scheduler "$@"`) + ", sh, --kubeconfig=/k.conf]":                            "/k.conf",
		script("other --kubeconfig=/k.conf && kube-scheduler") + "]":                                  "",
	} {
		text := "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-scheduler}\n" +
			"spec: {containers: [{name: kube-scheduler, image: i, command: " + command + "}]}"
		_, manifests := below(t, map[string]string{"/m/s.yaml": text}).manifestsIn("/m")
		if got := manifests[0].Flags.Value("kubeconfig"); !manifests[0].OK() || got != want {
			t.Errorf("%s gave %q: %+v", command, got, manifests[0].Outcome)
		}
	}
}

func TestAnEtcdHostIsARoleOfItsOwn(t *testing.T) {
	const (
		config     = kubeletUnit + ".d/kubelet.conf"
		standalone = "[Service]\nExecStart=/k --config=" + config
		etcd       = facts.ManifestDir + "/etcd.yaml"
		data       = "/var/lib/etcd/member/wal"
	)
	for name, test := range map[string]struct {
		files map[string]string
		want  facts.Role
	}{
		"upstream's guide":   {map[string]string{kubeletUnit: standalone, config: kubeletConfig, etcd: "broken"}, facts.RoleEtcd},
		"a lost manifest":    {map[string]string{kubeletUnit: standalone, config: kubeletConfig, data: ""}, facts.RoleEtcd},
		"a worker with etcd": {map[string]string{facts.KubernetesDir + "/kubelet.conf": "", etcd: ""}, facts.RoleWorker},
		"leftover data":      {map[string]string{kubeletUnit: standalone, data: ""}, facts.RoleNone},
	} {
		node := Node(t.Context(), collect.Target(below(t, test.files)), facts.Node{}, "", apiserver.JoinRequest{}).Node
		if node.Role != test.want || (node.Role == facts.RoleEtcd && len(node.Kubeconfigs)+len(node.Kubelet.IgnoredLines) > 0) {
			t.Errorf("%s: got %s, with %v and %v", name, node.Role, node.Kubeconfigs, node.Kubelet.IgnoredLines)
		}
	}
}
