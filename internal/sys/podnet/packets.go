package podnet

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The headers' lengths without options, and the fields of TCP's. See RFC 9293.
const (
	ipv4Header = 20
	ipv6Header = 40
	tcpHeader  = 20

	tcpSequence = 4
	tcpOffset   = 12
	tcpFlags    = 13
	tcpWindow   = 14
	tcpChecksum = 16

	flagSYN = 0x02
)

// The types of ICMP and ICMPv6 for a ping.
const (
	echoRequest4, echoReply4 = 8, 0
	echoRequest6, echoReply6 = 128, 129
)

func ipHeader(to netip.Addr) int {
	if to.Is6() {
		return ipv6Header
	}
	return ipv4Header
}

// openRaw returns a socket that sends packets of a protocol to an address, and gets a copy of those from there.
func (n *Namespace) openRaw(to netip.Addr, protocol int) (socket, error) {
	s, err := n.open(to, unix.SOCK_RAW, protocol)
	if err != nil {
		return s, err
	}
	if err = s.connect(netip.AddrPortFrom(to, 0)); err != nil {
		s.close()
	}
	return s, err
}

// payload drops the IP header, which a raw socket gets only with IPv4.
func (s socket) payload(packet []byte) []byte {
	if s.is6 || len(packet) == 0 {
		return packet
	}
	return packet[min(len(packet), int(packet[0]&0x0f)*4):]
}

// sendSYN returns the size of the largest packet that the answer allows, or 0 if it does not say.
func (n *Namespace) sendSYN(
	ctx context.Context, source netip.Addr, to netip.AddrPort, size int, wait time.Duration,
) (int, error) {
	// This socket only holds a port, so that the packet cannot be taken for part of the pod's own connections.
	holder, err := n.open(to.Addr(), unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	defer holder.close()
	if err := unix.Bind(holder.fd, sockaddr(netip.AddrPortFrom(source, 0))); err != nil {
		return 0, err
	}
	from := holder.local()
	s, err := n.openRaw(to.Addr(), unix.IPPROTO_TCP)
	if err != nil {
		return 0, err
	}
	defer s.close()
	// Forbid fragments, and disregard an MTU that the kernel has learned.
	s.set(unix.IP_MTU_DISCOVER, unix.IPV6_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE)
	s.takeOnlyPort(from.Port())

	header := ipHeader(to.Addr())
	answer, err := s.ask(ctx, wait, synSegment(from, to, size-header), func(packet []byte) bool {
		segment := s.payload(packet)
		return len(segment) >= tcpHeader && binary.BigEndian.Uint16(segment[2:]) == from.Port()
	})
	if mss := announcedMSS(s.payload(answer)); mss != 0 {
		return mss + tcpHeader + header, nil
	}
	return 0, err
}

// takeOnlyPort keeps the pod's own traffic out of the socket, where it could crowd out the answer.
func (s socket) takeOnlyPort(port uint16) {
	skipHeader := unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}
	if s.is6 {
		skipHeader = unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}
	}
	filter := []unix.SockFilter{
		skipHeader,
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: 2}, // the destination port
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(port), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: smallPacket},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_ = unix.SetsockoptSockFprog(s.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, program) // the port is checked again
}

// synSegment pads with zeros. A server passes no data to a program before the handshake is complete.
func synSegment(from, to netip.AddrPort, length int) []byte {
	segment := make([]byte, length)
	binary.BigEndian.PutUint16(segment, from.Port())
	binary.BigEndian.PutUint16(segment[2:], to.Port())
	rand.Read(segment[tcpSequence : tcpSequence+4])
	segment[tcpOffset] = tcpHeader / 4 << 4
	segment[tcpFlags] = flagSYN
	binary.BigEndian.PutUint16(segment[tcpWindow:], 0xffff)
	// The pseudo headers of IPv4 and IPv6 differ only in order and in zeros, so their sums are the same.
	pseudo := slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice(), []byte{0, unix.IPPROTO_TCP})
	pseudo = binary.BigEndian.AppendUint16(pseudo, uint16(length))
	binary.BigEndian.PutUint16(segment[tcpChecksum:], checksum(append(pseudo, segment...)))
	return segment
}

// announcedMSS reads the option "maximum segment size", or returns 0.
func announcedMSS(segment []byte) int {
	const padding, maximumSegmentSize = 1, 2
	if len(segment) < tcpHeader {
		return 0
	}
	end := min(len(segment), int(segment[tcpOffset]>>4)*4)
	for at := tcpHeader; at+4 <= end; {
		switch segment[at] {
		case maximumSegmentSize:
			return int(binary.BigEndian.Uint16(segment[at+2:]))
		case padding:
			at++
		default:
			at += max(int(segment[at+1]), 2)
		}
	}
	return 0
}

// sendEcho lets routers fragment the ping, so that its answer tests the way back at full size.
func (n *Namespace) sendEcho(ctx context.Context, to netip.Addr, size int, wait time.Duration) error {
	protocol, request, reply := unix.IPPROTO_ICMP, byte(echoRequest4), byte(echoReply4)
	if to.Is6() {
		protocol, request, reply = unix.IPPROTO_ICMPV6, echoRequest6, echoReply6
	}
	s, err := n.openRaw(to, protocol)
	if err != nil {
		return err
	}
	defer s.close()
	s.set(unix.IP_MTU_DISCOVER, unix.IPV6_MTU_DISCOVER, unix.IP_PMTUDISC_DONT)

	message := make([]byte, size-ipHeader(to))
	message[0] = request
	identity := message[4:8] // the identifier and the sequence number
	rand.Read(identity)
	binary.BigEndian.PutUint16(message[2:], checksum(message)) // for IPv6, the kernel replaces it
	_, err = s.ask(ctx, wait, message, func(packet []byte) bool {
		answer := s.payload(packet)
		return len(answer) >= 8 && answer[0] == reply && bytes.Equal(answer[4:8], identity)
	})
	return err
}

// checksum is that of RFC 1071.
func checksum(data []byte) uint16 {
	sum := 0
	for i, octet := range data {
		if i%2 == 0 {
			sum += int(octet) << 8
		} else {
			sum += int(octet)
		}
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
