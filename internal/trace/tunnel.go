package trace

import (
	"fmt"
	"net/netip"

	"kdoctor/internal/packetpath"
)

// followTunnel walks the outer packets of a VXLAN link, out of this node and into it. Each direction is a flow of its own.
func (e *explainer) followTunnel(w *way) {
	link, remote := e.link(w.end.Link), e.Clues.TunnelEnd
	if link.TunnelPort == 0 || !remote.IsValid() || !e.failed() {
		return
	}
	port := uint16(link.TunnelPort)
	outer := walk{
		place:    place{name: e.node},
		network:  e.Host.Node.Network,
		firewall: e.Host.Node.Firewall,
		carrying: fmt.Sprintf("the packets of the tunnel %s, on UDP port %d", link.Name, port),
	}
	outer.packet = packetpath.Packet{
		Protocol:    packetpath.UDP,
		Source:      netip.AddrPortFrom(link.TunnelSource, 0),
		Destination: netip.AddrPortFrom(remote, port),
		Mark:        w.end.Mark,
	}
	sent := outer.path().Outcome()
	if e.addStop(w, outer) || sent.Verdict != packetpath.Leaves {
		return
	}
	outer.packet = packetpath.Packet{
		Protocol:    packetpath.UDP,
		Source:      netip.AddrPortFrom(remote, 0),
		Destination: netip.AddrPortFrom(sent.Source.Addr(), port),
		In:          sent.Link,
	}
	if !e.addStop(w, outer) && w.doubt == "" {
		w.hops = append(w.hops, pass(KindLink, "%s carries it to %s over UDP port %d", link.Name, e.nameOf(remote), port))
	}
}
