package network

import (
	"cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const pathMTUID checkid.ID = "network.path-mtu"

// PathMTU finds a network that loses the node's full-size packets without a word.
func PathMTU() check.Check {
	return check.Check{
		ID:    pathMTUID,
		Title: "Full-size packets reach the API server",
		Description: `If a switch, a tunnel or a VPN carries less than the node's MTU, and sends no ICMP error, connections open
			and then hang: "TLS handshake timeout".`,
		Method:    `Sends SYNs with padding, and pings, to the kubelet's API server, and searches for the largest that is answered.`,
		ManualFix: `Raise the MTU of what lies between the two, or lower that of the node's interface.`,
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.APIPath | input.Logins,
		Breaks:    []capability.Kind{capability.Endpoint},
		Run:       checkPathMTU,
	}
}

func checkPathMTU(v *check.View) []finding.Finding {
	path := v.APIPath
	largest := cmp.Or(path.MTU.Out.Largest, path.MTU.Echo.Largest)
	kubelet := v.Node.Kubeconfig(facts.KubeletName)
	if path.MTU.Out.Full == 0 || kubelet == nil {
		return check.Single(check.Skip("", "Not tried: that takes root, and an API server that answers on another machine"))
	}
	hangs := kubelet.Probe.Result == facts.Timeout
	if path.MTU.Out.Largest == 0 && (largest == 0 || !hangs) { // a firewall may drop only large pings
		size := cmp.Or(path.MTU.Out.Reported, path.MTU.Out.Full)
		return check.Single(check.Pass("", "Packets of %d bytes reach %s", size, path.To))
	}
	// A veth or a bridge lets a few bytes more pass than its MTU, which is nearly always a round number.
	const step = 10
	link := path.Route.Interface
	return check.Single(check.FailIf(hangs, "", "The path to the API server carries less than the MTU of %s, so connections hang", link).
		Affects(kubelet.Server.Value).
		Evidencef(path.To.String(), "packets of %d bytes are answered; larger ones are lost, without an ICMP error", largest).
		Evidencef(link, "MTU %d", path.Route.MTU).
		Advise("Raise the MTU of the switch, tunnel or VPN between the two. Or lower it here and in the CNI plugin. "+
			"To do it for the node until the next boot: ip link set %s mtu %d", link, largest/step*step))
}
