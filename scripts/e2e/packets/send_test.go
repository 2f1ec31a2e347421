//go:build e2e

package packets

import (
	"net/netip"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// sender makes real connections.
//
// It never waits for a time to learn that a packet was lost. A packet that crosses a veth is queued on its sender's
// CPU, in one queue for all namespaces. So with the thread on one CPU, a marker that has made its way through that
// queue proves that all packets before it have done so too.
type sender struct {
	*network
	taps   []tap
	marker int // a socket that is connected to itself
	open   []int
}

func newSender(n *network) *sender {
	apart := newNamespace(n.t)
	apart.run("", "ip", "link", "set", "lo", "up")
	s := &sender{network: n, taps: n.openTaps(), marker: apart.socket(unix.AF_INET, unix.SOCK_DGRAM, 0)}
	n.t.Cleanup(func() { unix.Close(s.marker) })
	self := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 1}
	must(n.t, unix.Bind(s.marker, self))
	must(n.t, unix.Connect(s.marker, self))
	must(n.t, unix.SetNonblock(s.marker, false))
	return s
}

// onOneCPU keeps the thread there while work runs.
func (s *sender) onOneCPU(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	must(s.t, unix.SchedGetaffinity(0, &all))
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	must(s.t, unix.SchedSetaffinity(0, &one))
	defer func() { must(s.t, unix.SchedSetaffinity(0, &all)) }()
	work()
}

// flush returns what the taps have seen, once no packet is on its way.
func (s *sender) flush() (seen []sighting) {
	const rounds = 32 // each covers one link, and a handshake with its errors crosses far fewer
	for range rounds {
		_, err := unix.Write(s.marker, []byte{0})
		must(s.t, err)
		for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // it is a bare errno
			_, err = unix.Read(s.marker, []byte{0})
		}
		must(s.t, err)
	}
	for _, t := range s.taps {
		seen = append(seen, t.drain()...)
	}
	return seen
}

func (s *sender) at(link string) namespace {
	if link == "" {
		return s.node
	}
	return s.peers[link]
}

func (s *sender) newSocket(in namespace, protocol string) int {
	fd := in.socket(s.domain(), map[string]int{"tcp": unix.SOCK_STREAM, "udp": unix.SOCK_DGRAM}[protocol], 0)
	s.open = append(s.open, fd)
	must(s.t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	// Nothing may stay behind, to be sent again during the next connection.
	must(s.t, unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
	return fd
}

// listen opens every port everywhere, so that only the network can refuse a packet.
func (s *sender) listen(protocol string) {
	for _, p := range append(peers(), peer{}) {
		for _, port := range serverPorts() {
			fd := s.newSocket(s.at(p.link), protocol)
			must(s.t, unix.Bind(fd, s.anyAddress(port)))
			if protocol == "tcp" {
				must(s.t, unix.Listen(fd, 1))
			}
		}
	}
}

// hangUp closes all sockets, and waits for the packets that this causes.
func (s *sender) hangUp() {
	s.onOneCPU(func() {
		for _, fd := range s.open {
			unix.Close(fd)
		}
		s.open = nil
		s.flush()
	})
}

// observation is what became of a connection.
type observation struct {
	seen []sighting
	sent [3]bool // by leg
}

// arrival returns where a leg's packet got to, or nil.
func (o observation) arrival(leg int) *sighting {
	i := slices.IndexFunc(o.seen, func(s sighting) bool { return s.kind == leg && !s.outgoing })
	if i < 0 {
		return nil
	}
	return &o.seen[i]
}

func (s *sender) try(c connection) (o observation) {
	s.listen(c.protocol)
	client := s.newClient(c)
	s.onOneCPU(func() {
		// The node's own connect or write fails if a route or a rule says so, which is an outcome like any other.
		_ = unix.Connect(client, s.sockaddr(netip.AddrPortFrom(s.addr(c.destination), uint16(c.port))))
		if c.protocol == "udp" {
			_, _ = unix.Write(client, make([]byte, max(c.size-s.pick(28, 48), 1)))
		}
		o.seen = s.flush()
		o.sent[request] = true
		got := o.arrival(request)
		if got == nil {
			return
		}
		if c.protocol == "udp" {
			s.answer(*got)
		} else {
			o.sent[data] = s.write(client, max(c.size-s.pick(40, 60), 1))
		}
		o.seen = append(o.seen, s.flush()...)
		// A peer answers only for its own addresses, and only to others.
		isAnswer := func(s sighting) bool { return s.kind == reply && s.outgoing }
		o.sent[reply] = got.at == "" || slices.ContainsFunc(o.seen, isAnswer)
	})
	return o
}

func (s *sender) newClient(c connection) int {
	client := s.newSocket(s.at(c.from), c.protocol)
	own := s.anyAddress(c.sourcePort)
	if c.source != "" {
		own = s.sockaddr(netip.AddrPortFrom(s.addr(c.source), uint16(c.sourcePort)))
	}
	must(s.t, unix.Bind(client, own))
	switch {
	case c.protocol == "tcp":
	case s.family == ipv6 && c.dontFragment:
		must(s.t, unix.SetsockoptInt(client, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO))
	case c.dontFragment:
		must(s.t, unix.SetsockoptInt(client, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO))
	default:
		must(s.t, unix.SetsockoptInt(client, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DONT))
	}
	return client
}

// answer replies to a datagram from the address that it was sent to.
func (s *sender) answer(got sighting) {
	server := s.newSocket(s.at(got.at), "udp")
	if unix.Bind(server, s.sockaddr(got.destination)) == nil {
		_ = unix.Sendto(server, []byte{reply}, 0, s.sockaddr(got.source))
	}
}

// write sends one segment, if the client is connected and the two ends have agreed on that size.
func (s *sender) write(client, size int) (sent bool) {
	const established = 1
	info, err := unix.GetsockoptTCPInfo(client, unix.IPPROTO_TCP, unix.TCP_INFO)
	must(s.t, err)
	if info.State != established || int(info.Snd_mss) < size {
		return false
	}
	_, err = unix.Write(client, make([]byte, size))
	return err == nil
}
