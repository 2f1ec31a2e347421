package facts

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestManifestIsTheOneThatTheKubeletUses(t *testing.T) {
	t.Parallel()
	node := Node{Manifests: []Manifest{
		{Component: Scheduler, File: File{Path: "used", Outcome: Outcome{State: OK}}},
		{Component: Scheduler, File: File{Path: "shadowed", Outcome: Outcome{State: OK}}, Shadowed: true},
		{Component: Scheduler, File: File{Path: "invalid", Outcome: Outcome{State: Invalid}}},
	}}
	if got := node.Manifest(Scheduler).Path; got != "used" {
		t.Errorf("got the manifest %q", got)
	}
	if got := node.Manifest(APIServer); got != nil {
		t.Errorf("got %+v for a component without a manifest", got)
	}
}

func TestKeyPairsListsEachCertificateOfAComponentOnce(t *testing.T) {
	t.Parallel()
	pair := func(path string, usedBy ...string) *KeyPair { return &KeyPair{File: File{Path: path}, UsedBy: usedBy} }
	node := Node{
		PKI: []KeyPair{*pair("shared.crt", APIServer)},
		Kubeconfigs: []Kubeconfig{
			{Client: Admin, ClientCert: pair("admin.conf")},
			{Client: Scheduler, ClientCert: pair("shared.crt")},
			{Client: LoginUser, ClientCert: pair(".kube/config")},
			{Client: KubeletName},
		},
	}
	want := []KeyPair{*pair("shared.crt", APIServer), *pair("admin.conf", Admin)}
	if diff := cmp.Diff(want, node.KeyPairs()); diff != "" {
		t.Error(diff)
	}
}
