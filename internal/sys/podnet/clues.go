package podnet

import (
	"bytes"
	"net"
	"net/netip"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/utils/ptr"
)

// These ask the node's kernel, and return the zero value if it does not tell.

// ReversePathDrops returns how many IPv4 packets rp_filter has dropped so far.
func ReversePathDrops() int {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	counters, _ := self.Netstat()
	return int(ptr.Deref(counters.IPReversePathFilter, 0))
}

// TunnelEnd returns the machine to which a VXLAN link sends the packets for an address.
func TunnelEnd(to netip.Addr) netip.Addr {
	route, link, err := lookUpRoute(to)
	tunnel, isVXLAN := link.(*netlink.Vxlan)
	if err != nil || !isVXLAN {
		return netip.Addr{}
	}
	if route.Gateway.IsValid() {
		to = route.Gateway
	}
	remote := tunnel.Group
	mac := neighborOn(link, to).HardwareAddr
	forwarding, _ := netlink.NeighList(tunnel.Index, unix.AF_BRIDGE)
	for _, entry := range forwarding {
		if bytes.Equal(entry.HardwareAddr, mac) {
			remote = entry.IP
		}
	}
	end, _ := netip.AddrFromSlice(remote)
	return end.Unmap()
}

// WrongNeighbor returns the node's link to this namespace's address, if a permanent entry there has the wrong MAC address.
// The kernel would correct any other entry by itself.
func (n *Namespace) WrongNeighbor(own netip.Addr) string {
	route, link, err := lookUpRoute(own)
	if err != nil {
		return ""
	}
	entry := neighborOn(link, own)
	if entry.State&netlink.NUD_PERMANENT == 0 {
		return ""
	}
	var mac net.HardwareAddr
	err = n.inside(func() error {
		_, podEnd, err := lookUpRoute(route.Source)
		if err == nil {
			mac = podEnd.Attrs().HardwareAddr
		}
		return err
	})
	if err != nil || bytes.Equal(mac, entry.HardwareAddr) {
		return ""
	}
	return route.Interface
}

func neighborOn(link netlink.Link, addr netip.Addr) netlink.Neigh {
	entries, _ := netlink.NeighList(link.Attrs().Index, netlink.FAMILY_ALL)
	for _, entry := range entries {
		if entry.IP.Equal(addr.AsSlice()) {
			return entry
		}
	}
	return netlink.Neigh{}
}
