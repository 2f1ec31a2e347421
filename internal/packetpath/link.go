package packetpath

import (
	"cmp"
	"fmt"
	"strings"

	"kdoctor/internal/facts"
)

// vlanSlack is how much more than its MTU a virtual link takes, to leave room for a VLAN tag.
const vlanSlack = 4

// useLink stops a packet on a link that does not work.
func (w *walker) useLink(link *facts.Link) *Outcome {
	hop := Hop{Kind: HopLink, Where: "link " + link.Name, Link: link.Name, Owner: OwnerOfLink(link)}
	switch {
	case link.Down:
		hop.Text = "is down"
		return w.stop(Dropped, hop)
	case link.NoCarrier:
		hop.Text = "has no carrier"
		return w.stop(Dropped, hop)
	case link.Diverted != "":
		return w.mayEscape(link.Name + " has " + link.Diverted + ", which may take the packet")
	case link.Master != "" && w.link(link.Master).Kind != "bridge":
		return new(unsure(link.Name + " belongs to " + link.Master + ", which is not modeled"))
	case link.Kind == "vrf" || link.Kind == "openvswitch" || link.Kind == "ipvlan":
		return new(unsure(link.Name + " is of a kind that is not modeled"))
	}
	return w.checkUnmodeledChains(func(chain *facts.Chain) bool {
		return chain.Hook == "ingress" || chain.Hook == "egress"
	})
}

// checkUnmodeledChains is for the hooks below IP.
func (w *walker) checkUnmodeledChains(applies func(*facts.Chain) bool) *Outcome {
	for _, chain := range w.belowIP {
		if applies(chain) {
			return w.mayEscape("the rules of " + ChainName(*chain) + " are not modeled")
		}
	}
	return nil
}

func (w *walker) enterLink(link *facts.Link) *Outcome {
	if end := w.useLink(link); end != nil {
		return end
	}
	p := &w.packet
	switch {
	case p.size <= link.MTU:
		return nil
	case link.Kind == "veth" && p.dontFragment && p.size > link.MTU+vlanSlack:
		return w.stop(Dropped, w.tooLarge(link.Name, link.MTU))
	}
	return w.mayEscape(fmt.Sprintf("%s may or may not take in more than its MTU of %d", link.Name, link.MTU))
}

func (w *walker) tooLarge(link string, mtu int) Hop {
	return Hop{
		Kind:  HopMTU,
		Where: "link " + link,
		Text:  fmt.Sprintf("the packet has %d bytes, and the MTU is %d", w.packet.size, mtu),
		Owner: OwnerOfLink(w.link(link)),
		Link:  link,
		MTU:   mtu,
	}
}

func (w *walker) routeMTU() int {
	route := w.packet.route
	link := w.link(route.hop.Link)
	mtu := link.MTU
	if w.packet.ipv6 {
		mtu = cmp.Or(link.Settings.IPv6MTU, mtu)
	}
	return min(cmp.Or(route.entry.MTU, mtu), link.MTU)
}

// rejectForMTU names the route as well, if the MTU is its own.
func (w *walker) rejectForMTU() *Outcome {
	route := w.packet.route
	hop := w.tooLarge(route.hop.Link, w.routeMTU())
	if hop.MTU == route.entry.MTU {
		hop.Where = "route " + routeText(route.entry)
		hop.Route = route.entry
	}
	return w.stop(Rejected, hop)
}

// checkForwardingMTU knows that no router fragments IPv6, unless conntrack has put the fragments together.
func (w *walker) checkForwardingMTU() *Outcome {
	p := &w.packet
	if p.size > w.routeMTU() && (p.dontFragment || p.ipv6) {
		return w.rejectForMTU()
	}
	return nil
}

// checkLocalMTU passes TCP, which makes its packets fit.
func (w *walker) checkLocalMTU() *Outcome {
	p := &w.packet
	if w.given.Protocol == TCP {
		p.size = min(p.size, w.routeMTU())
	}
	if p.size > w.routeMTU() && p.dontFragment {
		return w.rejectForMTU()
	}
	return nil
}

// checkChangedMTU is for a local packet that was made to fit its first route, and has got another.
func (w *walker) checkChangedMTU() *Outcome {
	if p := &w.packet; p.size <= w.routeMTU() || !p.dontFragment {
		return nil
	}
	end := w.rejectForMTU()
	if w.given.Protocol == TCP {
		end.Verdict = Unsure
		end.Why = "the route after the output hook has a smaller MTU, which TCP may or may not learn"
	}
	return end
}

// linkSetting is the hop of a sysctl in net.ipv4.conf or net.ipv6.conf.
func linkSetting(family, link, key, value string) Hop {
	return Hop{Kind: HopSetting, Where: LinkSysctl(family, link, key), Text: value, Link: link}
}

// LinkSysctl returns the key of such a sysctl, in which a dot of the link's name is a slash.
func LinkSysctl(family, link, key string) string {
	return "net." + family + ".conf." + strings.ReplaceAll(link, ".", "/") + "." + key
}
