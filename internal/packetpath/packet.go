package packetpath

import "net/netip"

// The protocols of a Packet.
const (
	TCP = "tcp"
	UDP = "udp"
)

// Packet is the first packet of a connection. Its family is that of its Destination.
type Packet struct {
	Protocol string
	// Source may lack its port, which is then an ephemeral one. A locally generated packet may lack all of it.
	Source      netip.AddrPort
	Destination netip.AddrPort
	// In is the link on which the packet arrives, or "" if it is locally generated. For a pod on a bridge, it is
	// the node's end of the pod's veth, or else the bridge.
	In string
	// Size is that of the whole IP packet, or 0 for a small one. With TCP, it is the size of the Data leg.
	Size         int
	DontFragment bool   // for UDP over IPv4; TCP always sets it
	Mark         uint32 // of a locally generated packet
	// BridgePorts has the port behind which an address is, as far as the caller knows. A port that is not
	// known is taken to work.
	BridgePorts map[netip.Addr]string
}
