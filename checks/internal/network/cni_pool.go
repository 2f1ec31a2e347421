package network

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const cniPoolID checkid.ID = "cni.pool"

// CNIPool checks the address pools of a CNI plugin that does not take its addresses from the Nodes' podCIDRs.
func CNIPool() check.Check {
	return check.Check{
		ID:    cniPoolID,
		Title: "The CNI plugin's address pool fits the cluster and the LAN",
		Description: `Calico gives pods addresses from its own pool, often 192.168.0.0/16, and masquerades nothing that goes to an
			address in it. If the pool contains the LAN, pods get no answer from its hosts, such as the nameserver. If it is
			outside kube-proxy's clusterCIDR, Services hide which pod is calling, and NetworkPolicies stop matching.`,
		Method: `The pools are read from the set that the plugin keeps in this node's firewall, and count if the node has an
			address from them. An overlap fails only if it holds CoreDNS's nameserver, and outside names do not resolve.`,
		ManualFix: `Create an IPPool that overlaps nothing, disable the old one, recreate the pods, and delete the old pool.
			CALICO_IPV4POOL_CIDR counts only at the first start.`,
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.Firewall | input.Network | input.Runtime | input.CNI | input.Cluster,
		PassNeeds: input.Addresses | input.ConfigMaps,
		Breaks:    []capability.Kind{capability.PodPackets},
		Run:       checkCNIPool,
	}
}

func checkCNIPool(v *check.View) []finding.Finding {
	pools := v.Pools()
	if len(pools) == 0 {
		return check.Single(check.Skip("", "This node is not known to have an address from a CNI plugin's own pool"))
	}
	var findings []finding.Finding
	for _, pool := range pools {
		findings = append(findings, judgePool(v, pool))
	}
	return findings
}

func judgePool(v *check.View, pool check.Pool) finding.Finding {
	if f, found := poolOverHosts(v, pool); found {
		return f
	}
	if f, found := poolOutsideClusterCIDR(v, pool); found {
		return f
	}
	return check.Pass(pool.CIDR.String(), "%s gives pods addresses from %s", v.PodNetwork().Name, pool.CIDR)
}

// poolOverHosts needs a real lookup to fail, since the LAN's hosts may have routes back to the pods.
func poolOverHosts(v *check.View, pool check.Pool) (finding.Finding, bool) {
	_, address, overlaps := firstOverlap([]netip.Prefix{pool.CIDR}, v.HostAddresses())
	lost := check.Filter(v.DataPath.Paths, func(path facts.PodPath) bool { return isLostInPool(path, pool) })
	if !overlaps && len(lost) == 0 {
		return finding.Finding{}, false
	}
	plugin := v.PodNetwork().Plugin
	f := check.Warn(pool.CIDR.String(), "%s's pool %s overlaps the network of the machines", plugin.Name, pool.CIDR).
		Evidencef("set "+pool.Set, "has %s, toward which pods are not masqueraded", pool.CIDR)
	if overlaps {
		f = f.Evidencef(address.Interface, "has %s", address.Prefix)
	}
	for _, path := range lost {
		f = f.Evidencef(path.To.Addr().String(), "answers this node, but not %s", sourceName(v))
	}
	if cutsOffNameserver(v, pool, len(lost) > 0) {
		f = f.Evidencef("the cluster's DNS", "does not resolve %s, which this node does", v.DataPath.OutsideName.Name)
		f.Status = finding.Fail
	}
	return f.Advise("Create a pool that overlaps nothing, disable this one, recreate the pods, and then delete it. "+
		"To see the pools, run: %s", plugin.PoolList).
		Requires(capability.PodCIDR), true
}

// cutsOffNameserver reports whether CoreDNS gets no answers from a nameserver in the pool. A worker cannot read
// where CoreDNS forwards to, and goes by a packet that a pod has lost on its way to the node's nameserver.
func cutsOffNameserver(v *check.View, pool check.Pool, lostFromPod bool) bool {
	if !failsOutsideNames(v) {
		return false
	}
	if !v.Cluster.Settings[facts.CoreDNSConfig].OK() {
		return lostFromPod
	}
	servers := strings.Fields(v.Cluster.Setting(facts.CoreDNSConfig, "forward"))
	if slices.Contains(servers, "/etc/resolv.conf") {
		for _, server := range v.Node.Kubelet.PodResolver.Nameservers {
			servers = append(servers, server.Value)
		}
	}
	return slices.ContainsFunc(servers, func(server string) bool {
		addr, _ := netip.ParseAddr(server)
		return pool.CIDR.Contains(addr)
	})
}

// isLostInPool reports whether a host outside the cluster has an address in a pool, and answers only the node.
func isLostInPool(path facts.PodPath, pool check.Pool) bool {
	isSilent := path.Attempt.Result == facts.Timeout
	return path.End == facts.EndOutside && isSilent && path.FromNode.OK() && pool.CIDR.Contains(path.To.Addr())
}

func poolOutsideClusterCIDR(v *check.View, pool check.Pool) (finding.Finding, bool) {
	setting, _ := v.Cluster.Settings[facts.KubeProxyConfig].Value.Get("clusterCIDR")
	sameFamily := func(cidr netip.Prefix) bool { return cidr.Addr().Is4() == pool.CIDR.Addr().Is4() }
	cidrs := check.ParsePrefixes(setting.Value)
	if !slices.ContainsFunc(cidrs, sameFamily) || containedInAny(pool.CIDR, cidrs) {
		return finding.Finding{}, false
	}
	plugin := v.PodNetwork().Plugin
	f := check.Warn(pool.CIDR.String(), "%s's pool %s is not inside the pod CIDR, so Services hide which pod is calling",
		plugin.Name, pool.CIDR).
		Evidencef("set "+pool.Set, "has %s", pool.CIDR).
		SettingEvidencef(setting, "clusterCIDR: %s", setting.Value).
		Advise("kube-proxy masquerades these pods, so NetworkPolicies do not match them. Move them to a pool inside %s, or "+
			"make clusterCIDR cover theirs and delete kube-proxy's pods. To see the pools, run: %s", setting.Value, plugin.PoolList)
	return f, true
}
