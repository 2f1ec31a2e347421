package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// samplePod is an address that a pod on this node has or could have, and the link on which its packets come in.
type samplePod struct {
	addr   netip.Addr
	link   string
	routed bool // the link is the pod's own, and no bridge
}

// samplePods returns one for each family that pods are known to use.
func samplePods(v *check.View) []samplePod {
	all := podsOnBridge(v)
	if v.PodNetwork().Routed {
		all = routedPods(v)
	}
	var samples []samplePod
	for _, pod := range all {
		isKnown := slices.ContainsFunc(samples, func(other samplePod) bool { return other.addr.Is6() == pod.addr.Is6() })
		// Older snapshots have only the rules for IPv4.
		if !isKnown && (pod.addr.Is4() || v.Node.Firewall.Value.AllTables) {
			samples = append(samples, pod)
		}
	}
	return samples
}

func podsOnBridge(v *check.View) []samplePod {
	config := v.ActiveCNI()
	if config == nil {
		return nil
	}
	bridge := config.Bridge
	if check.PluginOf(*config).Meta && v.PodNetwork().Name == cni.Flannel {
		bridge = defaultBridge
	}
	var pods []samplePod
	for _, cidr := range v.NodePodCIDRs() {
		// A Node may have an IPv6 range that the CNI plugin does not use.
		inUse := cidr.Addr().Is4() || slices.ContainsFunc(v.Node.Network.Value.Addresses, func(address facts.Address) bool {
			return cidr.Contains(address.Prefix.Addr())
		})
		if bridge != "" && inUse {
			pods = append(pods, samplePod{addr: firstPodIP(cidr), link: bridge})
		}
	}
	return pods
}

// routedPods goes by the node's routes and addresses, since such a plugin's pool need not be the pod CIDR.
func routedPods(v *check.View) []samplePod {
	plugin := v.PodNetwork().Plugin
	if len(plugin.Uses) > 0 {
		plugin = cni.Named(plugin.Uses[0])
	}
	if plugin.PodLinks == "" {
		return nil
	}
	network := v.Node.Network.Value
	var pods []samplePod
	for _, route := range network.Routes {
		if route.Destination.IsSingleIP() && strings.HasPrefix(route.Interface, plugin.PodLinks) {
			pods = append(pods, samplePod{addr: route.Destination.Addr(), link: route.Interface, routed: true})
		}
	}
	// The node's end of a tunnel has an address from the pool too.
	for _, address := range network.Addresses {
		addr := address.Prefix.Addr()
		if addr.Is4() && address.Prefix.IsSingleIP() && cni.OfLink(address.Interface).Name == plugin.Name {
			pods = append(pods, samplePod{addr: addr.Next(), link: plugin.PodLinks + "0", routed: true})
		}
	}
	return pods
}

// firstPodIP skips the network's own address, and the next, which is the bridge's.
func firstPodIP(cidr netip.Prefix) netip.Addr {
	return cidr.Addr().Next().Next()
}

// usesEBPF reports whether the CNI plugin may take the packets of pods past netfilter.
func usesEBPF(v *check.View) bool {
	plugin := v.PodNetwork().Plugin
	link := cmp.Or(plugin.EBPFLink, plugin.EBPFModeLink)
	isLink := func(other facts.Link) bool { return other.Name == link }
	return link != "" && (v.HasInterface(link) || slices.ContainsFunc(v.Node.Network.Value.Routing.Value.Links, isLink))
}
