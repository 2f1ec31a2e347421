package checks

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func networkAddress() Check {
	return Check{
		ID: checkid.NetworkAddress, Title: "The machine has the addresses that the control plane binds", needs: live, run: judgeAddress,
		Means: `kubeadm pins the machine's address in manifests, certificates and kubeconfigs. After DHCP or a move gives it
			another, etcd cannot bind and everything follows. A load balancer's address need not be local.`,
		Proof:  `Every address that a static pod binds, against the addresses on the interfaces.`,
		ByHand: `Give the machine its old address back, which is safest. Otherwise see docs/address.md. Do not run kubeadm reset: it destroys the cluster.`,
	}
}

func judgeAddress(v *view) []finding.Finding {
	network := v.Node.Network
	if !network.OK() {
		return one(unread("the addresses", network.Outcome))
	}
	var own []string
	for _, address := range v.hostAddresses() {
		own = append(own, address.Prefix.Addr().String())
	}
	if setting, ok := v.intended("localAPIEndpoint.advertiseAddress"); ok && !network.Value.Has(addrOf(setting.Value)) {
		return one(fail(setting.Value, "The advertise address %s is not on this machine", setting.Value).At(setting, "advertiseAddress: %s", setting.Value).
			See("this machine", "has %s", list(own)).Advise("Use one of those. A public or virtual address belongs in certSANs or controlPlaneEndpoint."))
	}
	var lost []string
	for _, component := range v.Node.Components {
		flags := v.Node.Manifest(component.Name).Flags
		for _, flag := range flags {
			binds := strings.HasPrefix(flag.Name, "listen-") || flag.Name == "bind-address" ||
				flag.Name == "advertise-address" && component.Health.NoAnswer() && hostOf(component.Health.Target) == flag.Value
			for _, addr := range addressesIn(flags.Value(flag.Name)) {
				if binds && facts.IsControlPlane(component.Name) && !network.Value.Has(addr) {
					lost = append(lost, addr.String())
				}
			}
		}
	}
	var findings []finding.Finding
	for _, address := range distinct(lost) {
		findings = append(findings, v.lostAddress(addrOf(address), own))
	}
	return orElse(findings, pass("", "This machine has %s", list(own)))
}

func (v *view) lostAddress(addr netip.Addr, own []string) finding.Finding {
	old, now := addr.String(), v.addressToward(addr).Prefix.Addr()
	if !now.IsValid() && len(own) > 0 {
		now = addrOf(own[0])
	}
	f := fail(old, "The control plane is set up for %s, which this machine no longer has; it now has %s", old, pick(len(own) == 0, "no address", list(own)))
	users := v.placesOf(addr, &f)
	switch {
	case addrOf(v.Node.LocalAPIServer()) != addr || !slices.Contains(users, facts.EtcdServer) && v.Node.Manifest(facts.EtcdServer) != nil:
		f.Summary = opening(users[0]) + " is told to use " + old + ", which is not on this machine"
		return f.See("this machine", "has %s", list(own)).Advise("Correct the address in the manifest.").Because(finding.About(users[0], checkid.ManifestDuplicate))
	case !now.IsValid():
		return f.Advise("Bring the network back up with %s.", old)
	}
	return f.See("the cluster", "kubeadm also wrote it into etcd's member list, cluster-info, kube-proxy and each worker's kubelet.conf").
		Advise("Either give the machine %s back, or move the cluster to the new address. Do not run kubeadm reset.", old).
		Mend(remedy.Repair("Move the control plane to its new address", remedy.MoveAddress{}).Needing("--address " + now.String()))
}

// placesOf adds every place that holds an address to the evidence, and returns who uses it.
func (v *view) placesOf(addr netip.Addr, f *finding.Finding) (users []string) {
	holds := func(setting facts.Setting) bool { return slices.Contains(addressesIn(setting.Value), addr) }
	for _, component := range v.Node.Components {
		flags := only(v.Node.Manifest(component.Name).Flags, holds)
		var names []string
		for _, flag := range flags {
			names = append(names, "--"+flag.Name)
		}
		if len(flags) > 0 {
			*f, users = f.At(flags[0], "%s", strings.Join(names, ", ")), append(users, component.Name)
		}
	}
	for _, k := range v.Node.Kubeconfigs {
		if holds(k.Server) {
			*f = f.At(k.Server, "server: %s", k.Server.Value)
		}
	}
	if nodeIP := v.kubelet("node-ip"); holds(nodeIP) {
		*f = f.At(nodeIP, "--node-ip")
	}
	for _, entry := range only(v.Node.Resolver.Hosts.Value, holds) {
		*f = f.At(entry, "%s", entry.Name).Concerning(entry.Name)
	}
	var certificates []string
	for _, pair := range v.Node.PKI {
		if slices.Contains(pair.Certificate.Names, addr.String()) {
			certificates = append(certificates, strings.TrimPrefix(pair.Path, filepath.Dir(v.Node.ClusterCAPath())+"/"))
		}
	}
	if len(certificates) > 0 {
		*f = f.See(filepath.Dir(v.Node.ClusterCAPath()), "%s are issued for it", list(certificates))
	}
	*f = f.Concerning(users...)
	return users
}
