package controlplane

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func NetworkAddress() check.Check {
	return check.Check{
		ID: checkid.NetworkAddress, Title: "The machine has the addresses that the control plane binds", Needs: check.NeedsLive, Run: judgeAddress,
		Description: `kubeadm pins the machine's address in manifests, certificates and kubeconfigs. After DHCP or a move gives it
			another, etcd cannot bind and everything follows. A load balancer's address need not be local.`,
		Method:    `Every address that a static pod binds, against the addresses on the interfaces.`,
		ManualFix: `Give the machine its old address back, which is safest. Otherwise see docs/address.md. Do not run kubeadm reset: it destroys the cluster.`,
	}
}

func judgeAddress(v *check.View) []finding.Finding {
	network := v.Node.Network
	if !network.OK() {
		return check.Single(check.UnknownFile("the addresses", network.Outcome))
	}
	var own []string
	for _, address := range v.HostAddresses() {
		own = append(own, address.Prefix.Addr().String())
	}
	if setting, ok := v.IntendedSetting("localAPIEndpoint.advertiseAddress"); ok && !network.Value.Has(check.AddrOf(setting.Value)) {
		return check.Single(check.Fail(setting.Value, "The advertise address %s is not on this machine", setting.Value).SettingEvidencef(setting, "advertiseAddress: %s", setting.Value).
			Evidencef("this machine", "has %s", check.JoinNames(own)).Advise("Use one of those. A public or virtual address belongs in certSANs or controlPlaneEndpoint."))
	}
	var lost []string
	for _, component := range v.Node.Components {
		flags := v.Node.Manifest(component.Name).Flags
		for _, flag := range flags {
			binds := strings.HasPrefix(flag.Name, "listen-") || flag.Name == "bind-address" ||
				flag.Name == "advertise-address" && component.Health.NoAnswer() && check.HostOf(component.Health.Target) == flag.Value
			for _, addr := range check.AddressesIn(flags.Value(flag.Name)) {
				if binds && facts.IsControlPlane(component.Name) && !network.Value.Has(addr) {
					lost = append(lost, addr.String())
				}
			}
		}
	}
	var findings []finding.Finding
	for _, address := range check.Distinct(lost) {
		findings = append(findings, lostAddress(v, check.AddrOf(address), own))
	}
	return check.OrDefault(findings, check.Pass("", "This machine has %s", check.JoinNames(own)))
}

func lostAddress(v *check.View, addr netip.Addr, own []string) finding.Finding {
	old, now := addr.String(), v.AddressToward(addr).Prefix.Addr()
	if !now.IsValid() && len(own) > 0 {
		now = check.AddrOf(own[0])
	}
	f := check.Fail(old, "The control plane is set up for %s, which this machine no longer has; it now has %s", old, check.Pick(len(own) == 0, "no address", check.JoinNames(own)))
	users := placesOf(v, addr, &f)
	switch {
	case check.AddrOf(v.Node.LocalAPIServer()) != addr || !slices.Contains(users, facts.EtcdServer) && v.Node.Manifest(facts.EtcdServer) != nil:
		f.Summary = check.CapitalizedName(users[0]) + " is told to use " + old + ", which is not on this machine"
		return f.Evidencef("this machine", "has %s", check.JoinNames(own)).Advise("Correct the address in the manifest.").Because(finding.About(users[0], checkid.ManifestDuplicate))
	case !now.IsValid():
		return f.Advise("Bring the network back up with %s.", old)
	}
	return f.Evidencef("the cluster", "kubeadm also wrote it into etcd's member list, cluster-info, kube-proxy and each worker's kubelet.conf").
		Advise("Either give the machine %s back, or move the cluster to the new address. Do not run kubeadm reset.", old).
		WithFix(remedy.Repair("Move the control plane to its new address", remedy.MoveAddress{}).WithRequiredFlag("--address " + now.String()))
}

// placesOf adds every place that holds an address to the evidence, and returns who uses it.
func placesOf(v *check.View, addr netip.Addr, f *finding.Finding) (users []string) {
	holds := func(setting facts.Setting) bool { return slices.Contains(check.AddressesIn(setting.Value), addr) }
	for _, component := range v.Node.Components {
		flags := check.Filter(v.Node.Manifest(component.Name).Flags, holds)
		var names []string
		for _, flag := range flags {
			names = append(names, "--"+flag.Name)
		}
		if len(flags) > 0 {
			*f, users = f.SettingEvidencef(flags[0], "%s", strings.Join(names, ", ")), append(users, component.Name)
		}
	}
	for _, k := range v.Node.Kubeconfigs {
		if holds(k.Server) {
			*f = f.SettingEvidencef(k.Server, "server: %s", k.Server.Value)
		}
	}
	if nodeIP := v.KubeletSetting("node-ip"); holds(nodeIP) {
		*f = f.SettingEvidencef(nodeIP, "--node-ip")
	}
	for _, entry := range check.Filter(v.Node.Resolver.Hosts.Value, holds) {
		*f = f.SettingEvidencef(entry, "%s", entry.Name).WithAliases(entry.Name)
	}
	var certificates []string
	for _, pair := range v.Node.PKI {
		if slices.Contains(pair.Certificate.Names, addr.String()) {
			certificates = append(certificates, strings.TrimPrefix(pair.Path, filepath.Dir(v.Node.ClusterCAPath())+"/"))
		}
	}
	if len(certificates) > 0 {
		*f = f.Evidencef(filepath.Dir(v.Node.ClusterCAPath()), "%s are issued for it", check.JoinNames(certificates))
	}
	*f = f.WithAliases(users...)
	return users
}
