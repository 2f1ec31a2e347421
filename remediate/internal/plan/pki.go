package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/remediate/internal/step"
)

// issuanceOf returns the step that renews a certificate as it is, and what is known of that certificate.
func (p *planner) issuanceOf(path string) (*step.Issuance, facts.KeyPair, error) {
	pairs := p.node.KeyPairs()
	i := slices.IndexFunc(pairs, func(pair facts.KeyPair) bool { return pair.Path == path && pair.OK() })
	if i < 0 {
		return nil, facts.KeyPair{}, fmt.Errorf("%s cannot be read", cmp.Or(path, "a certificate"))
	}
	pair := pairs[i]
	if err := p.canIssue(pair); err != nil {
		return nil, pair, err
	}
	issuance, err := step.NewIssuance(p.FS, pair.CAPath, pair.Path, pair.Key.Path)
	return issuance, pair, err
}

func (p *planner) canIssue(pair facts.KeyPair) error {
	switch {
	case !pair.CAKey:
		return fmt.Errorf("the key of the CA behind %s is not on this machine; "+
			"have the certificate issued where it is", pair.Path)
	case !pair.Chains.Value:
		return fmt.Errorf("%s was not signed by %s, so kdoctor does not vouch for its names", pair.Path, pair.CAPath)
	}
	return nil
}

func (p *planner) renew(path string) error {
	issuance, pair, err := p.issuanceOf(path)
	if err != nil {
		return err
	}
	p.add(step.Editing, issuance)
	if slices.Contains(pair.UsedBy, facts.Admin) {
		p.note("Copies of admin.conf, such as ~/.kube/config, keep the old certificate. " +
			"To refresh yours, run: kdoctor fix kubeconfig.user")
	}
	for _, client := range pair.UsedBy {
		if err := p.restartClient(client); err != nil {
			return err
		}
	}
	return nil
}

// renewAll leaves out what the kubelet rotates by itself.
func (p *planner) renewAll() error {
	renewed := 0
	for _, pair := range p.node.KeyPairs() {
		if !pair.OK() || pair.Certificate.IsCA || strings.Contains(pair.Path, "-current.pem") {
			continue
		}
		if err := p.canIssue(pair); err != nil {
			p.note("Left out: %v.", err)
			continue
		}
		if err := p.renew(pair.Path); err != nil {
			return err
		}
		renewed++
	}
	if renewed == 0 {
		return errors.New("no certificate here has the key of its CA on this machine, or else the kubelet rotates it by itself")
	}
	return nil
}

func (p *planner) addSANs(names []string) error {
	issuance, pair, err := p.issuanceOf(p.node.FlagPath(facts.APIServer, "tls-cert-file"))
	if err != nil {
		return err
	}
	p.recordSANs(names)
	missing := without(names, pair.Certificate.Names)
	if len(missing) == 0 {
		return nil
	}
	if len(p.node.Etcd.Members.Value) > 1 {
		p.note("Each control plane has a certificate of its own. Run the same fix on the others.")
	}
	issuance.Names = slices.Concat(pair.Certificate.Names, missing)
	p.add(step.Editing, issuance)
	return p.restartPod(facts.APIServer)
}

// recordSANs adds the names to kubeadm-config, from which kubeadm join issues the next certificate.
func (p *planner) recordSANs(names []string) {
	cluster := p.Snapshot.Cluster
	if !cluster.Settings[facts.KubeadmConfigMap].OK() {
		p.note("kubeadm-config could not be read. Add the names to apiServer.certSANs there, " +
			"or the next control plane to join will lack them.")
		return
	}
	recorded := strings.Split(cluster.Setting(facts.KubeadmConfigMap, "apiServer.certSANs"), ",")
	if missing := without(names, recorded); len(missing) > 0 {
		p.add(step.Patching, &step.ConfigMapEdit{
			Namespace: "kube-system",
			Name:      facts.KubeadmConfigMap,
			Key:       "ClusterConfiguration",
			AddSANs:   missing,
		})
	}
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
