//go:build e2e

package packets

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// The kinds of packets. The first three are the legs of a path.
const (
	request = iota
	reply
	data
	refusal // a reset, or an ICMP error
	other
)

// sighting is a packet that a peer has sent or got, or that the node has delivered.
type sighting struct {
	at                  string // a peer's link, or "" for the node
	outgoing            bool
	kind                int
	source, destination netip.AddrPort
	size                int
}

// tap is a socket that sees packets.
type tap struct {
	at       string
	fd       int
	protocol int // of the node's raw sockets, which get what has passed the input hook
}

func (n *network) openTaps() (taps []tap) {
	const allProtocols = unix.ETH_P_ALL << 8 // in the network's byte order
	for link, own := range n.peers {
		taps = append(taps, tap{at: link, fd: own.socket(unix.AF_PACKET, unix.SOCK_DGRAM, allProtocols)})
	}
	for _, protocol := range []int{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
		fd := n.node.socket(n.domain(), unix.SOCK_RAW, protocol)
		if n.family == ipv6 {
			must(n.t, unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1))
		}
		taps = append(taps, tap{fd: fd, protocol: protocol})
	}
	n.t.Cleanup(func() {
		for _, t := range taps {
			go unix.Close(t.fd) //nolint:errcheck // each waits for the kernel's readers
		}
	})
	return taps
}

// drain returns what a tap has seen since the last call.
func (t tap) drain() (seen []sighting) {
	const loopbackIndex = 1
	buffer, control := make([]byte, 4096), make([]byte, 128)
	for {
		length, _, _, from, err := unix.Recvmsg(t.fd, buffer, control, 0)
		if err != nil {
			return seen
		}
		var s sighting
		switch from := from.(type) {
		case *unix.SockaddrInet6: // it gives no IP header
			to := netip.AddrFrom16([16]byte(control[unix.CmsgLen(0):]))
			s = parseTransport(t.protocol, netip.AddrFrom16(from.Addr), to, buffer[:length])
			s.size = length + 40
		case *unix.SockaddrLinklayer:
			isOwn := from.Pkttype == unix.PACKET_HOST || from.Pkttype == unix.PACKET_OUTGOING
			if from.Ifindex == loopbackIndex || !isOwn {
				continue
			}
			s = parseIP(buffer[:length])
			s.outgoing = from.Pkttype == unix.PACKET_OUTGOING
		default:
			s = parseIP(buffer[:length])
		}
		s.at = t.at
		seen = append(seen, s)
	}
}

// parseIP takes the first fragment for the whole packet.
func parseIP(packet []byte) sighting {
	s := sighting{kind: other}
	switch version := packet[0] >> 4; {
	case version == 4 && binary.BigEndian.Uint16(packet[6:])&0x1fff == 0:
		from, to := netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
		s = parseTransport(int(packet[9]), from, to, packet[4*(packet[0]&0xf):])
	case version == 6:
		protocol, rest := packet[6], packet[40:]
		if protocol == unix.IPPROTO_FRAGMENT && binary.BigEndian.Uint16(rest[2:])>>3 == 0 {
			protocol, rest = rest[0], rest[8:]
		}
		from, to := netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
		s = parseTransport(int(protocol), from, to, rest)
	}
	s.size = len(packet)
	return s
}

func parseTransport(protocol int, from, to netip.Addr, segment []byte) sighting {
	const syn, rst, ack = 2, 4, 16
	s := sighting{
		kind:        other,
		source:      netip.AddrPortFrom(from, binary.BigEndian.Uint16(segment)),
		destination: netip.AddrPortFrom(to, binary.BigEndian.Uint16(segment[2:])),
	}
	isTCP := protocol == unix.IPPROTO_TCP
	switch {
	case protocol == unix.IPPROTO_UDP:
		s.kind = int(segment[8]) // the payload says it
	case protocol == unix.IPPROTO_ICMP && segment[0] == 3, protocol == unix.IPPROTO_ICMPV6 && segment[0] <= 2:
		s.kind = refusal
	case isTCP && segment[13]&rst != 0:
		s.kind = refusal
	case isTCP && segment[13]&(syn|ack) == syn:
		s.kind = request
	case isTCP && segment[13]&syn != 0:
		s.kind = reply
	case isTCP && len(segment) > 4*int(segment[12]>>4):
		s.kind = data
	}
	return s
}
