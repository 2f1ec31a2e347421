package podnet

import (
	"cmp"
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// Route asks the kernel how the namespace sends to an address. Absent means that it has no route.
func (n *Namespace) Route(to netip.Addr) facts.Fact[facts.PodRoute] {
	var route facts.PodRoute
	var link netlink.Link
	err := n.inside(func() (err error) {
		route, link, err = lookUpRoute(to)
		return err
	})
	// In this order: no route, and one of the types unreachable, prohibit and blackhole.
	for _, errno := range []unix.Errno{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EACCES, unix.EINVAL} {
		if errors.Is(err, errno) {
			return facts.Missing[facts.PodRoute](facts.Outcome{State: facts.Absent, Error: errno.Error()})
		}
	}
	if err != nil {
		return facts.Missing[facts.PodRoute](rootfs.OutcomeOf(err))
	}
	if link.Type() == "veth" && !n.isOfNode() {
		route.HostLink, route.Bridge = hostEnd(link.Attrs())
	}
	return facts.Known(route)
}

func lookUpRoute(to netip.Addr) (facts.PodRoute, netlink.Link, error) {
	chosen, err := netlink.RouteGet(to.AsSlice())
	if err != nil || len(chosen) == 0 {
		return facts.PodRoute{}, nil, cmp.Or(err, error(unix.ENETUNREACH))
	}
	link, err := netlink.LinkByIndex(chosen[0].LinkIndex)
	if err != nil {
		return facts.PodRoute{}, nil, err
	}
	source, _ := netip.AddrFromSlice(chosen[0].Src)
	gateway, _ := netip.AddrFromSlice(chosen[0].Gw)
	route := facts.PodRoute{
		Source:    source.Unmap(),
		Gateway:   gateway.Unmap(),
		Interface: link.Attrs().Name,
		MTU:       link.Attrs().MTU,
		Local:     chosen[0].Type == unix.RTN_LOCAL,
	}
	// Cilium sets the MTU on the route. Unlike the answer above, the table's entry holds none that was only learned.
	entries, _ := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	if len(entries) > 0 && entries[0].MTU != 0 {
		route.MTU = min(route.MTU, entries[0].MTU)
	}
	return route, link, nil
}

// hostEnd names the node's end of a veth pair, and the bridge that it is a port of.
func hostEnd(podEnd *netlink.LinkAttrs) (name, bridge string) {
	peer, err := netlink.LinkByIndex(podEnd.ParentIndex)
	// The other end may be in a third namespace, and its number that of some other link here.
	if err != nil || peer.Type() != "veth" || peer.Attrs().ParentIndex != podEnd.Index {
		return "", ""
	}
	if index := peer.Attrs().MasterIndex; index != 0 {
		if master, err := netlink.LinkByIndex(index); err == nil {
			bridge = master.Attrs().Name
		}
	}
	return peer.Attrs().Name, bridge
}

func (n *Namespace) isOfNode() bool {
	var own, node unix.Stat_t
	return unix.Fstat(int(n.file.Fd()), &own) == nil && unix.Stat("/proc/self/ns/net", &node) == nil &&
		own.Ino == node.Ino
}
