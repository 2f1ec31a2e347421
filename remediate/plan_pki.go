package remediate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// issuanceOf returns the step that issues a certificate again as it is, and who must then restart.
func (p *planner) issuanceOf(path string) (*issuance, facts.KeyPair, error) {
	pairs := slices.Clone(p.node.PKI)
	for _, k := range p.node.Kubeconfigs {
		if k.ClientCert != nil && k.Client != facts.LoginUser {
			pair := *k.ClientCert
			pair.UsedBy = []string{k.Client}
			pairs = append(pairs, pair)
		}
	}
	at := slices.IndexFunc(pairs, func(pair facts.KeyPair) bool { return pair.Path == path && pair.OK() })
	if at < 0 {
		return nil, facts.KeyPair{}, fmt.Errorf("%s cannot be read", cmp.Or(path, "a certificate"))
	}
	pair := pairs[at]
	switch {
	case !pair.CAKey:
		return nil, pair, fmt.Errorf("the key of the CA behind %s is not on this machine; have the certificate issued where it is", path)
	case !pair.Chains.Value:
		return nil, pair, fmt.Errorf("%s was not signed by %s, so kdoctor does not vouch for its names", path, pair.CAPath)
	case p.node.Kubeadm.Path == "":
		return nil, pair, errors.New("kubeadm is not installed")
	}
	step := &issuance{
		CA: pair.CAPath, Cert: pair.Path, Key: pair.Key.Path, Node: p.node.Name, Address: cmp.Or(p.node.Flag(facts.APIServer, "advertise-address"), "198.51.100.1"),
		Services: p.node.Flag(facts.APIServer, "service-cluster-ip-range"), Domain: p.node.Kubelet.Settings.Value("clusterDomain"),
		Name: map[string]string{
			"tls-cert-file": "apiserver", "kubelet-client-certificate": "apiserver-kubelet-client", "etcd-certfile": "apiserver-etcd-client",
			"proxy-client-cert-file": "front-proxy-client", "cert-file": "etcd-server", "peer-cert-file": "etcd-peer",
		}[pair.Source.Name],
	}
	if strings.HasSuffix(path, "/healthcheck-client.crt") {
		step.Name = "etcd-healthcheck-client"
	} else if step.Name == "" {
		step.User, step.Groups = pair.Certificate.CommonName, pair.Certificate.Groups
	}
	return step, pair, nil
}

func (p *planner) renew(path string) error {
	step, pair, err := p.issuanceOf(path)
	if err != nil {
		return err
	}
	p.add(editing, step)
	if slices.Contains(pair.UsedBy, facts.Admin) {
		p.note("Copies of admin.conf, such as ~/.kube/config, keep the old certificate. kdoctor fix kubeconfig.user refreshes yours.")
	}
	for _, user := range pair.UsedBy {
		err = cmp.Or(err, p.restartUser(user))
	}
	return err
}

func (p *planner) addSANs(names []string) error {
	step, pair, err := p.issuanceOf(p.node.FlagPath(facts.APIServer, "tls-cert-file"))
	if err != nil {
		return err
	}
	absentFrom := func(known []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(known, name) })
	}
	cluster := p.snapshot.Cluster
	if unrecorded := absentFrom(strings.Split(cluster.Setting(facts.KubeadmConfigMap, "apiServer.certSANs"), ",")); !cluster.Settings[facts.KubeadmConfigMap].OK() {
		p.note("kubeadm-config could not be read. Add the names to apiServer.certSANs there, or the next control plane to join will lack them.")
	} else if len(unrecorded) > 0 {
		p.add(patching, &configMapEdit{Namespace: "kube-system", Name: facts.KubeadmConfigMap, Key: "ClusterConfiguration", AddSANs: unrecorded})
	}
	if len(absentFrom(pair.Certificate.Names)) == 0 {
		return nil
	}
	if len(p.node.Etcd.Members.Value) > 1 {
		p.note("Each control plane has a certificate of its own. Run the same fix on the others.")
	}
	step.Names = slices.Concat(pair.Certificate.Names, absentFrom(pair.Certificate.Names))
	p.add(editing, step)
	return p.restartPod(facts.APIServer)
}
