package redact

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// In these files, «…» marks what must be masked. All the rest must stay as it is.
func markedFiles() map[string]string {
	return map[string]string{
		"/etc/containerd/config.toml": `version = 2 # «was hunter2»
disabled_plugins = ["cri",
  "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.10@sha256:0123"
  containerd.runtimes."runc".options.SystemdCgroup = true
  registry.headers = { X-JFrog-Art-Api = ["«hunter2»"], other = '«hunter2»' }
  endpoint = ["https://«hunter2»@mirror.example/v2"]
  pin = «123456»
  nested = [
    ["«hunter2»"],
  ]
  text = "«""hunter2»
«root = hunter2»
«""»"
«hunter2»
`,
		"/etc/default/kubelet": `# «the password is hunter2»
#OLD_PASS=«hunter2»
KUBELET_EXTRA_ARGS="--node-ip=192.0.2.1 --network-plugin cni --max-pods=90 --key «hunter2» --x='«a --hunter2»'"
VSPHERE_PASS=«hunter2 it's»
export ARM_CLIENT_KEY='«hunter2»'
PIN=«123456»
BASE64=«/Hunter2+x»
LONG="«hunter2»
«name=hunter2»"
HTTPS_PROXY=http://«bob:hunter2»@proxy:3128
NO_PROXY=".svc,10.96.0.0/12,cp1"
`,
		"/etc/systemd/system/kubelet.service.d/10-kubeadm.conf": `[Service]
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml" KEY=«hunter2» "B=«a hunter2»"
EnvironmentFile=-/etc/default/kubelet
Restart=always
SetCredential=«a:hunter2»
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS \
  --v=2 --manifest-url-header=«a:hunter2» \
  --hostname-override w1
`,
		"/etc/fstab": `UUID=0a-1b / ext4 errors=remount-ro 0 1
/swap.img	none	swap	sw,noauto	0	0
# /dev/sda2 none swap sw 0 0
# «swap is off, hunter2»
//nas/share /mnt cifs user=«u%hunter2»,«pass=hunter2»,«hunter2»,ro 0 0 # «hunter2»
«bob:hunter2@ftp» /ftp fuse defaults
`,
		"/etc/hosts":                       "127.0.0.1\tlocalhost cp1 # «hunter2»\r\n«hunter2»\r\n::1 ip6-localhost",
		"/etc/resolv.conf":                 "# nameserver 127.0.0.53\nnameserver 192.0.2.1\nsearch a.example\noptions ndots:2\n",
		"/etc/sysctl.d/k8s.conf":           "net.ipv4.ip_forward = 1\n-kernel.panic=10\n; «hunter2»\n",
		"/etc/modules-load.d/kdoctor.conf": "# Kubernetes needs this. Written by kdoctor.\nbr_netfilter\n",
		"/etc/NetworkManager/conf.d/a":     "[global-dns-domain-*]\nservers=192.0.2.1\n",
		"/etc/kubernetes/pki/a.key":        "«-----BEGIN PRIVATE KEY-----»\n«hunter2=»\n«-----END PRIVATE KEY-----»\n",
		"/var/lib/kubelet/config.yaml": byteOrderMark + `kind: KubeletConfiguration
cgroupDriver: "systemd" # «hunter2»
resolvConf: pod-resolv.conf
clusterDNS: [10.96.0.10]
staticPodURLHeader:
  X-Key: [«hunter2»]
`,
		"/etc/kubernetes/manifests/etcd.yaml.bak": `spec:
  containers:
  - command:
    - etcd
    - --data-dir=/var/lib/etcd-restore
    - --initial-cluster=cp1=https://192.0.2.11:2380
    - --bgppeers=«192.0.2.1:65000:hunter2:false»
    - -p
    - "«hunter2»"
    - |
      «name: hunter2»
    env:
    - {name: é, value: «hunter2»}
    - name: NO_PROXY
      value: .svc
    livenessProbe: {httpGet: {path: "/livez?«key=hunter2»", port: 2381}}
  volumes:
  - hostPath:
      path: /Data/etcd restore
      type: DirectoryOrCreate
`,
		"/root/.kube/config": `{"clusters": [{"cluster": {"server": "https://api.example:6443"}}],
 "users": [{"name": "admin", "user": {"token": "«hunter2»", "exec": {"args": ["--user", "«a:hunter2»"]}}}]}`,
		"ClusterRole/system:kube-scheduler": "rules:\n- apiGroups:\n  - \"\"\n  resources:\n  - pods/binding\n  verbs:\n  - '*'\n",
	}
}

var (
	marked  = regexp.MustCompile(`«[^»]*»`)
	tags    = regexp.MustCompile(`\[hidden:[0-9a-f]{8}\]`)
	unmarks = strings.NewReplacer("«", "", "»", "")
)

func TestLinesMasksAllButWhatIsHarmless(t *testing.T) {
	for path, text := range markedFiles() {
		got := tags.ReplaceAllString(Lines(path, unmarks.Replace(text)), "…")
		if diff := cmp.Diff(marked.ReplaceAllString(text, "…"), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
	}
}

func TestAChangeOfAMaskedValueShowsOnItsLineAlone(t *testing.T) {
	for path, text := range markedFiles() {
		text = unmarks.Replace(text)
		before := strings.Split(Lines(path, text), "\n")
		after := strings.Split(Lines(path, strings.ReplaceAll(text, "hunter2", "hunter3")), "\n")
		for i, line := range strings.Split(text, "\n") {
			if changed := before[i] != after[i]; changed != strings.Contains(line, "hunter2") {
				t.Errorf("%s: %q became %q and %q", path, line, before[i], after[i])
			}
		}
	}
}

func TestAValueJoinedToAShortOptionIsMasked(t *testing.T) {
	got := Lines("a.yaml", "args: [-phunter2, -pHunter2==, -config, /etc/a]")
	if strings.Contains(got, "unter2") || !strings.Contains(got, "-config, /etc/a") {
		t.Errorf("got %s", got)
	}
}

func FuzzLinesKeepsTheNumberOfLines(f *testing.F) {
	for path, text := range markedFiles() {
		f.Add(path, unmarks.Replace(text))
	}
	f.Fuzz(func(t *testing.T, path, text string) {
		if got := Lines(path, text); strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q became %q", text, got)
		}
	})
}
