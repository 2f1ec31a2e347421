package remediate

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/remediate/internal/step"
)

// kind is one kind of step, on a node where look shows its effect.
type kind struct {
	change step.Change
	look   func() string
	after  string // is part of what look shows once the step is applied
}

// fakeFirewall stands for iptables and nft, with room for one rule.
func (n *fakeNode) fakeFirewall() func() string {
	rule := ""
	n.run = func(_ context.Context, argv ...string) ([]byte, error) {
		switch argv[1] {
		case "-I", "insert":
			rule = argv[len(argv)-1]
		case "-D", "delete":
			rule = ""
		default:
			if rule == "" {
				return nil, fs.ErrNotExist
			}
		}
		return []byte(rule + " # handle 7"), nil
	}
	return func() string { return rule }
}

// revertibleKinds are those for which someone else can have done the same first.
var revertibleKinds = map[string]func(*testing.T, *fakeNode) kind{
	"file": func(t *testing.T, n *fakeNode) kind {
		n.write(t, "/file", "old", 0o600)
		draft := step.NewDraft(n.root)
		must(t, draft.Edit("/file", step.Overwrite([]byte("new"))))
		return kind{draft.Changes()[0], func() string { return n.read("/file") }, "new"}
	},
	"sysctl": func(t *testing.T, n *fakeNode) kind {
		n.write(t, forwarding, "0\n", 0o644)
		write := &step.SysctlWrite{Key: "net.ipv4.ip_forward", Before: "0", After: "1"}
		return kind{write, func() string { return n.read(forwarding) }, "1"}
	},
	"command": func(_ *testing.T, n *fakeNode) kind {
		command := func(verb string) []string { return []string{"iptables", verb, "rule"} }
		return kind{&step.Command{Do: command("-I"), Undo: command("-D"), Check: command("-C")}, n.fakeFirewall(), "rule"}
	},
	"nftRule": func(_ *testing.T, n *fakeNode) kind {
		return kind{&step.NftRule{Chain: []string{"inet", "t", "c"}, Rule: "accept"}, n.fakeFirewall(), "accept"}
	},
	"node": func(t *testing.T, n *fakeNode) kind {
		edit := &step.NodeEdit{Name: "n", Add: []corev1.Taint{{Key: "k", Effect: "NoSchedule"}}}
		return kind{edit, n.object(t, "/api/v1/nodes/n", `{"kind":"Node","apiVersion":"v1","spec":{}}`, `"key":"k"`), "k"}
	},
	"object": func(t *testing.T, n *fakeNode) kind {
		edit := &step.ObjectEdit{Kind: step.ClusterRole, Name: "r", List: "rules", Items: []any{"added"}}
		role := `{"kind":"ClusterRole","apiVersion":"rbac.authorization.k8s.io/v1","rules":["own"]}`
		return kind{edit, n.object(t, "/apis/rbac.authorization.k8s.io/v1/clusterroles/r", role, "own", "added"), "added"}
	},
	"configMap": func(t *testing.T, n *fakeNode) kind {
		edit := &step.ConfigMapEdit{Namespace: "n", Name: "c", Key: "k", AddSANs: []string{"added"}}
		configMap := `{"kind":"ConfigMap","apiVersion":"v1","data":{"k":"apiServer:\n  certSANs:\n  - own\n"}}`
		return kind{edit, n.object(t, "/api/v1/namespaces/n/configmaps/c", configMap, "own", "added"), "added"}
	},
}

// object stores an object, and returns a function that says which of the words it contains.
func (n *fakeNode) object(t *testing.T, path, text string, words ...string) func() string {
	api := n.startAPI(t)
	api.objects[path] = text
	return func() string {
		absent := func(word string) bool { return !strings.Contains(api.objects[path], word) }
		return strings.Join(slices.DeleteFunc(slices.Clone(words), absent), " ")
	}
}

var otherKinds = map[string]func(*testing.T, *fakeNode) kind{
	"enable": func(_ *testing.T, n *fakeNode) kind {
		n.systemd.enabled["u"] = "masked"
		return kind{&step.UnitEnabling{Unit: "u", Before: "masked"}, func() string { return n.systemd.enabled["u"] }, "enabled"}
	},
	"restartUnit": func(_ *testing.T, n *fakeNode) kind {
		n.systemd.active["u"] = "inactive"
		return kind{&step.UnitRestart{Unit: "u", WasStopped: true}, func() string { return "-" + n.systemd.active["u"] }, "-active"}
	},
	"etcdPeer": func(_ *testing.T, n *fakeNode) kind {
		n.etcd.members = []facts.EtcdMember{{PeerURL: "https://192.0.2.1:2380"}}
		move := step.Move{From: netip.MustParseAddr("192.0.2.1"), To: netip.MustParseAddr("192.0.2.2")}
		return kind{&step.EtcdPeer{Move: move}, func() string { return n.etcd.members[0].PeerURL }, "192.0.2.2"}
	},
}

func TestEveryKindOfStepIsAppliedAndUndone(t *testing.T) {
	for _, kinds := range []map[string]func(*testing.T, *fakeNode) kind{revertibleKinds, otherKinds} {
		for name, build := range kinds {
			t.Run(name, func(t *testing.T) {
				node := newFakeNode(t)
				k := build(t, node)
				before := k.look()
				must(t, applyRun(t.Context(), newRun(t, node, step.New(step.Editing, k.change))))
				if got := k.look(); got == before || !strings.Contains(got, k.after) {
					t.Errorf("after apply: %s", got)
				}
				_, err := Undo(t.Context(), node.options(), "", false)
				must(t, err)
				if got := k.look(); got != before {
					t.Errorf("after undo: %s", got)
				}
			})
		}
	}
}

func TestUndoLeavesWhatWasThereAlready(t *testing.T) {
	for name, build := range revertibleKinds {
		t.Run(name, func(t *testing.T) {
			node := newFakeNode(t)
			k := build(t, node)
			if edit, ok := k.change.(*step.ConfigMapEdit); ok { // it learns from being applied
				twin := *edit
				must(t, applyRun(t.Context(), newRun(t, node, step.New(step.Editing, &twin))))
			} else {
				must(t, applyRun(t.Context(), newRun(t, node, step.New(step.Editing, k.change))))
			}
			must(t, applyRun(t.Context(), newRun(t, node, step.New(step.Editing, k.change))))
			_, err := Undo(t.Context(), node.options(), "2", false)
			must(t, err)
			if got := k.look(); !strings.Contains(got, k.after) {
				t.Errorf("the second run took back the first one's work: %s", got)
			}
		})
	}
}

func TestRestartsAreRepeatedByUndoAndABackupStays(t *testing.T) {
	node := newFakeNode(t)
	api := node.startAPI(t)
	api.objects["/api/v1/podsk8s-app=kube-proxy"] = `{"kind":"PodList","apiVersion":"v1","items":[
		{"metadata":{"namespace":"kube-system","name":"owned","labels":{"k8s-app":"kube-proxy"},"ownerReferences":[{}]}},
		{"metadata":{"namespace":"kube-system","name":"bare","labels":{"k8s-app":"kube-proxy"}}}]}`
	executor := newRun(t, node,
		step.New(step.Preparing, &step.EtcdBackup{DataDir: "/var/lib/etcd"}),
		step.New(step.RestartingPods, &step.PodRestart{Component: "etcd", Namespace: "n", Pod: "p", Socket: "s"}),
		step.New(step.Recreating, &step.PodRecreation{App: "kube-proxy"}))
	must(t, applyRun(t.Context(), executor))
	_, err := Undo(t.Context(), node.options(), "", false)
	must(t, err)
	const owned = "/api/v1/namespaces/kube-system/pods/owned"
	if diff := cmp.Diff([]string{"p", "p", owned, owned}, slices.Concat(node.runtime.stopped, api.deleted)); diff != "" {
		t.Error(diff)
	}
	_, err = os.Stat(executor.run.Dir() + "/etcd-snapshot.db")
	must(t, err)
}

// expiredKubeconfig writes a CA, and a kubeconfig whose P-384 certificate was valid for 90 days.
func expiredKubeconfig(t *testing.T, node *fakeNode) {
	encode := func(kind string, der []byte, err error) string {
		must(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	key, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	must(t, err)
	start := time.Now().AddDate(-1, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, NotAfter: start.AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "admin", Organization: []string{"group"}},
		NotBefore: start, NotAfter: start.Add(90 * 24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	node.write(t, "/pki/ca.crt", encode("CERTIFICATE", der, err), 0o644)
	der, err = x509.MarshalECPrivateKey(key)
	node.write(t, "/pki/ca.key", encode("EC PRIVATE KEY", der, err), 0o600)
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), key)
	cert := base64.StdEncoding.EncodeToString([]byte(encode("CERTIFICATE", der, err)))
	node.write(t, "/admin.conf", `current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://192.0.2.1"}}]
users:
- name: u
  user:
    client-certificate-data: `+cert+`
    client-key-data: YQ==
`, 0o600)
}

func TestARenewalKeepsTheOwnersPolicy(t *testing.T) {
	node := newFakeNode(t)
	expiredKubeconfig(t, node)
	before := node.tree(t)
	files := rootfs.FS{Root: node.root}
	issuance, err := step.NewIssuance(files, "/pki/ca.crt", "/admin.conf", "/admin.conf")
	must(t, err)
	must(t, applyRun(t.Context(), newRun(t, node, step.New(step.Editing, issuance))))

	user := kubeconfig.Load(files, kubeconfig.Source{Paths: []string{"/admin.conf"}}).User
	pair, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
	must(t, err)
	cert := pair.Leaf
	must(t, cert.CheckSignatureFrom(kubeconfig.ParseCertificates([]byte(node.read("/pki/ca.crt")))[0]))
	if cert.PublicKey.(*ecdsa.PublicKey).Curve != elliptic.P384() || cert.Subject.String() != "CN=admin,O=group" {
		t.Errorf("got %s with %v", cert.Subject, cert.PublicKeyAlgorithm)
	}
	if cert.NotAfter.Sub(cert.NotBefore) != 90*24*time.Hour || cert.NotAfter.Before(time.Now()) {
		t.Errorf("it is valid from %v to %v", cert.NotBefore, cert.NotAfter)
	}

	_, err = Undo(t.Context(), node.options(), "", false)
	must(t, err)
	if diff := cmp.Diff(before, node.tree(t)); diff != "" {
		t.Error(diff)
	}
}

func TestACertificateThatCannotBeInstalledLeavesTheRunUndoable(t *testing.T) {
	node := newFakeNode(t)
	expiredKubeconfig(t, node)
	node.write(t, "/admin.conf", strings.Replace(node.read("/admin.conf"), "YQ==", "[]", 1), 0o600)
	issuance := &step.Issuance{CA: "/pki/ca.crt", Cert: "/admin.conf", Key: "/admin.conf"}
	err := applyRun(t.Context(), newRun(t, node, step.New(step.Editing, issuance)))
	if err == nil || !strings.Contains(err.Error(), "/admin.conf: ") {
		t.Fatalf("the edit of the kubeconfig should have failed, but got %v", err)
	}
	_, err = Undo(t.Context(), node.options(), "", false)
	must(t, err)
}
