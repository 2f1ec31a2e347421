package checks

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func covered(block netip.Prefix, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(block.Addr()) && r.Bits() <= block.Bits() })
}

func (v *view) outsidePodRange(block netip.Prefix) bool {
	return !covered(block, prefixes(v.podRange().Value))
}

func cniRange() Check {
	return Check{
		ID: checkid.CNIRange, Title: "The pod range is set, agreed on, and overlaps nothing", run: judgeRange,
		Means: `flannel needs a podCIDR on each node, inside its own Network. A pod range that overlaps the machines' network
			or the Service range takes over their traffic. Calico and Cilium hand out addresses themselves and need no podCIDR.`,
		Proof:  `podSubnet, each Node's podCIDR, flannel's ConfigMap, the CNI configuration and this machine's addresses and routes, against each other.`,
		ByHand: `Change flannel's Network to the cluster's range. For an overlap, a new cluster is best set up again with another range.`,
	}
}

func judgeRange(v *view) []finding.Finding {
	setting, services := v.podRange(), v.serviceRange()
	for _, pods := range prefixes(setting.Value) {
		for _, other := range prefixes(pick(services.Value == "", defaultServiceRange, services.Value)) {
			if pods.Overlaps(other) {
				return one(failIf(!v.podNetwork().routed, pods.String(), "The pod range %s overlaps the Service range %s", pods, other).At(setting, "%s", setting.Value).At(services, "%s", other).
					Advise("Choose ranges that are apart."))
			}
		}
	}
	if f, found := v.overlapWithHost(setting); found {
		return one(f)
	}
	if f, found := v.unassignedRange(setting); found {
		return one(f)
	}
	if own, active := v.ownNode(), v.activeCNI(); own != nil && active != nil && len(own.Spec.PodCIDRs) > 0 && len(v.Cluster.Nodes.Value) > 1 && setting.Value != "" {
		for _, block := range v.podBlocks() {
			if v.outsidePodRange(block) && block.Addr().Is4() {
				return one(warn(block.String(), "Pods on this node get addresses outside the cluster's pod range").See(active.Path, "uses %s", block).See("Node/"+own.Name, "has podCIDR %s", own.Spec.PodCIDR).
					Advise("Other nodes have no route to them. If that file is the runtime's sample, move it away and install an add-on.").Because(finding.Any(checkid.CNIConfig)))
			}
		}
	}
	return one(pick(setting.Value == "", skip("", "No pod range is set or known"), pass(setting.Value, "The pod range is %s", setting.Value)))
}

func (v *view) overlapWithHost(setting facts.Setting) (finding.Finding, bool) {
	inUse := v.podBlocks()
	for _, node := range pick(v.podNetwork().routed, nil, v.Cluster.Nodes.Value) {
		inUse = append(inUse, prefixes(node.Spec.PodCIDR)...)
	}
	for _, route := range v.Node.Network.Value.Routes {
		if v.podInterface(route.Interface) && route.Destination.Bits() > 0 && !route.Destination.IsSingleIP() && !v.isEngineBridge(route.Interface) {
			inUse = append(inUse, route.Destination)
		}
	}
	for i, blocks := range [][]netip.Prefix{inUse, prefixes(setting.Value)} {
		for _, address := range v.hostAddresses() {
			if j := slices.IndexFunc(blocks, address.Prefix.Overlaps); j >= 0 && !address.Prefix.IsSingleIP() {
				f := failIf(i == 0 && v.Node.Initialized() || !v.Node.Initialized() && i == 1, blocks[j].String(), "The pod range %s overlaps this machine's network", blocks[j]).
					See(address.Interface, "has %s", address.Prefix).Advise("Pods and machines then share addresses. Choose a pod range that nothing else uses.")
				if setting.Value != "" {
					f = f.At(setting, "the pod range is %s", setting.Value)
				}
				return f, true
			}
		}
	}
	return finding.Finding{}, false
}

func (v *view) isEngineBridge(name string) bool {
	return mentionsAny(name, "docker", "podman", "lxcbr")
}

func (v *view) unassignedRange(setting facts.Setting) (finding.Finding, bool) {
	flannel, _ := v.Cluster.Settings[facts.FlannelConfig].Value.Get("Network")
	needed := slices.Contains(v.addons(), "flannel") || slices.Contains(v.addons(), "canal")
	bare := only(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Spec.PodCIDR == "" })
	if needed && len(bare) > 0 {
		f := fail("podCIDR", "flannel needs a pod range, and %s has none", bare[0].Name).See("Node/"+bare[0].Name, "spec.podCIDR is empty")
		if manifest := v.Node.Manifest(facts.ControllerManager); manifest != nil && manifest.Flags.Value("allocate-node-cidrs") != "true" {
			return f.See(manifest.Path, "has no --allocate-node-cidrs: kubeadm init was given no pod range").
				Advise("Add --allocate-node-cidrs=true and --cluster-cidr=%s to that manifest, and podSubnet to the kubeadm-config ConfigMap.", pick(flannel.Value == "", "RANGE", flannel.Value)), true
		}
		return f.Advise("The controller-manager assigns it, from %s. That range may be used up.", pick(setting.Value == "", "its --cluster-cidr", setting.Value)).
			Because(outOfAction(facts.ControllerManager)).StartingIf(v.lately(grace.PodCIDRAssignment, bare[0].CreationTimestamp.Time)), true
	}
	for _, node := range v.Cluster.Nodes.Value {
		blocks := prefixes(node.Spec.PodCIDR)
		if needed && flannel.Value != "" && len(blocks) > 0 && !covered(blocks[0], prefixes(flannel.Value+","+v.Cluster.Setting(facts.FlannelConfig, "IPv6Network"))) {
			return fail("flannel", "flannel's network is not the cluster's pod range").At(flannel, "Network: %s", flannel.Value).See("Node/"+node.Name, "has podCIDR %s", node.Spec.PodCIDR).
				Advise("Set Network to %s in that ConfigMap, then delete flannel's pods.", pick(setting.Value == "", "the cluster's range", setting.Value)), true
		}
	}
	return finding.Finding{}, false
}

func cniBridge() Check {
	return Check{
		ID: checkid.CNIBridge, Title: "The pods' bridge has an address in their range", needs: live | joined, run: judgeCNIBridge,
		Means:  `The bridge outlives kubeadm reset and a change of range. With its old address, every new pod fails with "already has an IP address different from".`,
		Proof:  `The bridge's address against the range of the CNI configuration, or the Node's podCIDR.`,
		ByHand: `ip link delete cni0, then recreate the pods on that node.`,
	}
}

func judgeCNIBridge(v *view) []finding.Finding {
	active, blocks := v.activeCNI(), v.podBlocks()
	if active == nil || active.Bridge == "" || len(blocks) == 0 {
		return one(skip("", "There is no bridge with a known range"))
	}
	for _, address := range v.Node.Network.Value.Addresses {
		same := func(block netip.Prefix) bool { return block == address.Prefix.Masked() }
		if address.Interface == active.Bridge && address.Prefix.Addr().Is4() && !slices.ContainsFunc(blocks, same) {
			return one(fail(active.Bridge, "The bridge %s still has an address from an earlier range", active.Bridge).See(active.Bridge, "has %s", address.Prefix).
				See(active.Path, "pods are to get addresses from %s", blocks[0]).Because(finding.Any(checkid.CNIConfig, checkid.CNIRange)).
				Advise("Run `ip link delete %s`%s.", active.Bridge, pick(v.Node.Network.Value.BridgePorts[active.Bridge] > 0, ", then recreate the pods on this node, which lose their network", "")))
		}
	}
	return nil
}
