package network

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func covered(block netip.Prefix, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(block.Addr()) && r.Bits() <= block.Bits() })
}

func outsidePodCIDR(v *check.View, block netip.Prefix) bool {
	return !covered(block, check.ParsePrefixes(v.PodCIDR().Value))
}

func CniRange() check.Check {
	return check.Check{
		ID: checkid.CNIRange, Title: "The pod range is set, agreed on, and overlaps nothing", Run: judgeRange,
		Description: `flannel needs a podCIDR on each node, inside its own Network. A pod range that overlaps the machines' network
			or the Service range takes over their traffic. Calico and Cilium hand out addresses themselves and need no podCIDR.`,
		Method:    `podSubnet, each Node's podCIDR, flannel's ConfigMap, the CNI configuration and this machine's addresses and routes, against each other.`,
		ManualFix: `Change flannel's Network to the cluster's range. For an overlap, a new cluster is best set up again with another range.`,
	}
}

func judgeRange(v *check.View) []finding.Finding {
	setting, services := v.PodCIDR(), v.ServiceCIDR()
	for _, pods := range check.ParsePrefixes(setting.Value) {
		for _, other := range check.ParsePrefixes(check.Pick(services.Value == "", check.DefaultServiceCIDR, services.Value)) {
			if pods.Overlaps(other) {
				return check.Single(check.FailIf(!v.PodNetwork().Routed, pods.String(), "The pod range %s overlaps the Service range %s", pods, other).SettingEvidencef(setting, "%s", setting.Value).SettingEvidencef(services, "%s", other).
					Advise("Choose ranges that are apart."))
			}
		}
	}
	if f, found := overlapWithHost(v, setting); found {
		return check.Single(f)
	}
	if f, found := unassignedRange(v, setting); found {
		return check.Single(f)
	}
	if own, active := v.OwnNode(), v.ActiveCNI(); own != nil && active != nil && len(own.Spec.PodCIDRs) > 0 && len(v.Cluster.Nodes.Value) > 1 && setting.Value != "" {
		for _, block := range v.NodePodCIDRs() {
			if outsidePodCIDR(v, block) && block.Addr().Is4() {
				return check.Single(check.Warn(block.String(), "Pods on this node get addresses outside the cluster's pod range").Evidencef(active.Path, "uses %s", block).Evidencef("Node/"+own.Name, "has podCIDR %s", own.Spec.PodCIDR).
					Advise("Other nodes have no route to them. If that file is the runtime's sample, move it away and install an add-on.").Because(finding.Any(checkid.CNIConfig)))
			}
		}
	}
	return check.Single(check.Pick(setting.Value == "", check.Skip("", "No pod range is set or known"), check.Pass(setting.Value, "The pod range is %s", setting.Value)))
}

func overlapWithHost(v *check.View, setting facts.Setting) (finding.Finding, bool) {
	inUse := v.NodePodCIDRs()
	for _, node := range check.Pick(v.PodNetwork().Routed, nil, v.Cluster.Nodes.Value) {
		inUse = append(inUse, check.ParsePrefixes(node.Spec.PodCIDR)...)
	}
	for _, route := range v.Node.Network.Value.Routes {
		if v.PodInterface(route.Interface) && route.Destination.Bits() > 0 && !route.Destination.IsSingleIP() && !isEngineBridge(v, route.Interface) {
			inUse = append(inUse, route.Destination)
		}
	}
	for i, blocks := range [][]netip.Prefix{inUse, check.ParsePrefixes(setting.Value)} {
		for _, address := range v.HostAddresses() {
			if j := slices.IndexFunc(blocks, address.Prefix.Overlaps); j >= 0 && !address.Prefix.IsSingleIP() {
				f := check.FailIf(i == 0 && v.Node.Initialized() || !v.Node.Initialized() && i == 1, blocks[j].String(), "The pod range %s overlaps this machine's network", blocks[j]).
					Evidencef(address.Interface, "has %s", address.Prefix).Advise("Pods and machines then share addresses. Choose a pod range that nothing else uses.")
				if setting.Value != "" {
					f = f.SettingEvidencef(setting, "the pod range is %s", setting.Value)
				}
				return f, true
			}
		}
	}
	return finding.Finding{}, false
}

func isEngineBridge(v *check.View, name string) bool {
	return check.MentionsAny(name, "docker", "podman", "lxcbr")
}

func unassignedRange(v *check.View, setting facts.Setting) (finding.Finding, bool) {
	flannel, _ := v.Cluster.Settings[facts.FlannelConfig].Value.Get("Network")
	needed := slices.Contains(v.Addons(), "flannel") || slices.Contains(v.Addons(), "canal")
	bare := check.Filter(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Spec.PodCIDR == "" })
	if needed && len(bare) > 0 {
		f := check.Fail("podCIDR", "flannel needs a pod range, and %s has none", bare[0].Name).Evidencef("Node/"+bare[0].Name, "spec.podCIDR is empty")
		if manifest := v.Node.Manifest(facts.ControllerManager); manifest != nil && manifest.Flags.Value("allocate-node-cidrs") != "true" {
			return f.Evidencef(manifest.Path, "has no --allocate-node-cidrs: kubeadm init was given no pod range").
				Advise("Add --allocate-node-cidrs=true and --cluster-cidr=%s to that manifest, and podSubnet to the kubeadm-config ConfigMap.", check.Pick(flannel.Value == "", "RANGE", flannel.Value)), true
		}
		return f.Advise("The controller-manager assigns it, from %s. That range may be used up.", check.Pick(setting.Value == "", "its --cluster-cidr", setting.Value)).
			Because(check.NotWorking(facts.ControllerManager)).StartingIf(v.RecentByServerClock(grace.PodCIDRAssignment, bare[0].CreationTimestamp.Time)), true
	}
	for _, node := range v.Cluster.Nodes.Value {
		blocks := check.ParsePrefixes(node.Spec.PodCIDR)
		if needed && flannel.Value != "" && len(blocks) > 0 && !covered(blocks[0], check.ParsePrefixes(flannel.Value+","+v.Cluster.Setting(facts.FlannelConfig, "IPv6Network"))) {
			return check.Fail("flannel", "flannel's network is not the cluster's pod range").SettingEvidencef(flannel, "Network: %s", flannel.Value).Evidencef("Node/"+node.Name, "has podCIDR %s", node.Spec.PodCIDR).
				Advise("Set Network to %s in that ConfigMap, then delete flannel's pods.", check.Pick(setting.Value == "", "the cluster's range", setting.Value)), true
		}
	}
	return finding.Finding{}, false
}

func CniBridge() check.Check {
	return check.Check{
		ID: checkid.CNIBridge, Title: "The pods' bridge has an address in their range", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeCNIBridge,
		Description: `The bridge outlives kubeadm reset and a change of range. With its old address, every new pod fails with "already has an IP address different from".`,
		Method:      `The bridge's address against the range of the CNI configuration, or the Node's podCIDR.`,
		ManualFix:   `ip link delete cni0, then recreate the pods on that node.`,
	}
}

func judgeCNIBridge(v *check.View) []finding.Finding {
	active, blocks := v.ActiveCNI(), v.NodePodCIDRs()
	if active == nil || active.Bridge == "" || len(blocks) == 0 {
		return check.Single(check.Skip("", "There is no bridge with a known range"))
	}
	for _, address := range v.Node.Network.Value.Addresses {
		same := func(block netip.Prefix) bool { return block == address.Prefix.Masked() }
		if address.Interface == active.Bridge && address.Prefix.Addr().Is4() && !slices.ContainsFunc(blocks, same) {
			return check.Single(check.Fail(active.Bridge, "The bridge %s still has an address from an earlier range", active.Bridge).Evidencef(active.Bridge, "has %s", address.Prefix).
				Evidencef(active.Path, "pods are to get addresses from %s", blocks[0]).Because(finding.Any(checkid.CNIConfig, checkid.CNIRange)).
				Advise("Run `ip link delete %s`%s.", active.Bridge, check.Pick(v.Node.Network.Value.BridgePorts[active.Bridge] > 0, ", then recreate the pods on this node, which lose their network", "")))
		}
	}
	return nil
}
