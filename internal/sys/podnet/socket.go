package podnet

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kdoctor/internal/sys/probe"
)

// socket is a plain descriptor. Package net would hide who sent an ICMP error, which tells a firewall
// from a closed port.
type socket struct {
	fd  int
	is6 bool
}

// icmpError is a failure that another machine, or this one, reported.
type icmpError struct {
	errno      unix.Errno
	reporter   netip.Addr
	prohibited bool
	mtu        int // with EMSGSIZE
}

func (e *icmpError) Error() string { return e.errno.Error() }
func (e *icmpError) Unwrap() error { return e.errno }

// mayContact is the guard that every socket passes.
func (n *Namespace) mayContact(addr netip.Addr) bool {
	return !probe.IsMetadata(addr) || addr == n.Named
}

// open returns a socket in the namespace for talking to one address.
func (n *Namespace) open(to netip.Addr, kind, protocol int) (socket, error) {
	if !n.mayContact(to) {
		return socket{}, probe.ErrMetadata
	}
	s := socket{is6: to.Is6()}
	family := unix.AF_INET
	if s.is6 {
		family = unix.AF_INET6
	}
	err := n.inside(func() (err error) {
		s.fd, err = unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
		return os.NewSyscallError("socket", err)
	})
	if err == nil {
		s.set(unix.IP_RECVERR, unix.IPV6_RECVERR, 1)
	}
	return s, err
}

func (s socket) close() { unix.Close(s.fd) }

// set sets the option of the socket's family. Every kernel that runs Kubernetes has those used here.
func (s socket) set(option4, option6, value int) {
	if s.is6 {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, option6, value)
	} else {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, option4, value)
	}
}

func sockaddr(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

// connect does not wait for a TCP handshake.
func (s socket) connect(to netip.AddrPort) error {
	if err := unix.Connect(s.fd, sockaddr(to)); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return nil
}

func (s socket) local() netip.AddrPort {
	name, _ := unix.Getsockname(s.fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port))
	}
	return netip.AddrPort{}
}

// await returns when the socket is ready for an event, has failed, or ctx has ended.
func (s socket) await(ctx context.Context, event int16) error {
	const slice = 10 * time.Millisecond // poll cannot wait for ctx
	for {
		// The socket is looked at once more after the end, in case kdoctor itself was held up.
		ended := ctx.Err()
		polled := []unix.PollFd{{Fd: int32(s.fd), Events: event}}
		count, err := unix.Poll(polled, int(slice.Milliseconds()))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case count > 0:
			return s.failure()
		case ended != nil:
			return ended
		}
	}
}

// receive returns the next packet.
func (s socket) receive(ctx context.Context) ([]byte, error) {
	buffer := make([]byte, 1<<16)
	for {
		if err := s.await(ctx, unix.POLLIN); err != nil {
			return nil, err
		}
		length, err := unix.Read(s.fd, buffer)
		if !errors.Is(err, unix.EAGAIN) { // the kernel has dropped a packet with a wrong checksum
			return buffer[:max(length, 0)], err
		}
	}
}

// failure takes the socket's pending error, if it has one.
func (s socket) failure() error {
	errno, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	control := make([]byte, 256)
	if _, length, _, _, err := unix.Recvmsg(s.fd, make([]byte, 1), control, unix.MSG_ERRQUEUE); err == nil {
		messages, _ := unix.ParseSocketControlMessage(control[:length])
		for _, message := range messages {
			if reported := decodeError(message.Data); reported != nil {
				return reported
			}
		}
	}
	if errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

// decodeError reads a struct sock_extended_err, and the sender's address behind it. See ip(7).
func decodeError(data []byte) *icmpError {
	var extended unix.SockExtendedErr
	length, err := binary.Decode(data, binary.NativeEndian, &extended)
	if err != nil {
		return nil
	}
	reported := &icmpError{errno: unix.Errno(extended.Errno), mtu: int(extended.Info)}
	sender, code := data[length:], extended.Code
	switch {
	case extended.Origin == unix.SO_EE_ORIGIN_ICMP && len(sender) >= unix.SizeofSockaddrInet4:
		reported.reporter = netip.AddrFrom4([4]byte(sender[4:8]))
		// Destination unreachable: the network, the host or the packet is administratively prohibited.
		reported.prohibited = extended.Type == 3 && (code == 9 || code == 10 || code == 13)
	case extended.Origin == unix.SO_EE_ORIGIN_ICMP6 && len(sender) >= unix.SizeofSockaddrInet6:
		reported.reporter = netip.AddrFrom16([16]byte(sender[8:24]))
		reported.prohibited = reported.errno == unix.EACCES
	}
	return reported
}
