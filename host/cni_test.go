package host

import (
	"testing"

	"kdoctor/internal/facts"
)

func TestCRIOPicksItsDefaultNetworkByName(t *testing.T) {
	r := below(t, map[string]string{
		"/etc/crio/crio.conf":           "[crio.network]\ncni_default_network = 'pods'\n",
		"/etc/cni/net.d/10-sample.conf": `{"name": "crio", "type": "bridge"}`,
		"/etc/cni/net.d/20-pods.conf":   `{"name": "pods", "type": "calico"}`,
	})
	cni := r.cni(facts.Runtime{Kind: facts.CRIO, Config: r.crioConfig()})
	if got := cni.Active(facts.CRIO).Name; got != "pods" || len(cni.Configs) != 2 {
		t.Errorf("got %s of %+v", got, cni.Configs)
	}
}

func TestANetworkNameIsJudgedAsLibcniDoes(t *testing.T) {
	for name, invalid := range map[string]bool{"lab net": true, "-lab": true, "k8s-pod_network.1": false} {
		r := below(t, map[string]string{"/etc/cni/net.d/10.conf": `{"type": "bridge", "name": "` + name + `"}`})
		if config := r.cni(facts.Runtime{}).Configs[0]; !config.OK() || config.InvalidName != invalid {
			t.Errorf("%q: got %+v", name, config)
		}
	}
}
