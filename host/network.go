package host

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// Network reads addresses and routes over netlink, and the listening TCP sockets.
func (r Reader) Network() facts.Fact[facts.Network] {
	links, linkErr := consistent(netlink.LinkList)
	addresses, addressErr := consistent(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	routes, routeErr := consistent(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err := errors.Join(linkErr, addressErr, routeErr); err != nil {
		return facts.Missing[facts.Network](rootfs.OutcomeOf(err))
	}
	names, mtus := map[int]string{}, map[int]int{}
	for _, link := range links {
		names[link.Attrs().Index], mtus[link.Attrs().Index] = link.Attrs().Name, link.Attrs().MTU
	}
	network := facts.Network{BridgePorts: map[string]int{}}
	for _, link := range links {
		if master := link.Attrs().MasterIndex; master != 0 {
			network.BridgePorts[names[master]]++
		}
	}
	for _, address := range addresses {
		if prefix := prefixOf(address.IPNet); !prefix.Addr().IsLinkLocalUnicast() || prefix.Addr().Is4() {
			network.Addresses = append(network.Addresses, facts.Address{Interface: names[address.LinkIndex], Prefix: prefix, MTU: mtus[address.LinkIndex]})
		}
	}
	for _, route := range routes {
		if len(route.MultiPath) > 0 {
			route.Gw, route.LinkIndex = route.MultiPath[0].Gw, route.MultiPath[0].LinkIndex
		}
		destination := prefixOf(route.Dst)
		if route.Type == unix.RTN_UNICAST && destination.IsValid() && !destination.Addr().IsLinkLocalUnicast() {
			gateway, _ := netip.AddrFromSlice(route.Gw)
			network.Routes = append(network.Routes, facts.Route{Destination: destination, Gateway: gateway.Unmap(), Interface: names[route.LinkIndex]})
		}
	}
	return facts.Known(network)
}

// consistent repeats a dump that a concurrent change interrupted.
func consistent[T any](dump func() ([]T, error)) (items []T, err error) {
	for range 5 {
		if items, err = dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

// Listeners returns the listening sockets and their processes. It reads /proc, which unlike
// sock_diag needs no kernel module.
func (r Reader) Listeners() []facts.Listener {
	const firstDynamicPort = 30000
	var listeners []facts.Listener
	bySocket := map[string]int{}
	for _, fields := range slices.Concat(listening("/proc/net/tcp"), listening("/proc/net/tcp6")) {
		if address := socketAddress(fields[1]); address.IsValid() && address.Port() < firstDynamicPort {
			bySocket["socket:["+fields[9]+"]"] = len(listeners)
			listeners = append(listeners, facts.Listener{Address: address})
		}
	}
	for _, pid := range proc.Pids() {
		if len(bySocket) == 0 {
			break
		}
		// Servers open their listening sockets early, and some hold a hundred thousand others.
		const firstDescriptors = 64
		dir, err := os.Open(fmt.Sprintf("/proc/%d/fd", pid))
		if err != nil {
			continue
		}
		descriptors, _ := dir.Readdirnames(firstDescriptors)
		for _, descriptor := range descriptors {
			var buffer [32]byte
			length, _ := unix.Readlinkat(int(dir.Fd()), descriptor, buffer[:])
			target := string(buffer[:max(length, 0)])
			if i, ok := bySocket[target]; ok {
				listeners[i].PID, listeners[i].Program = pid, r.FS.Text(fmt.Sprintf("/proc/%d/comm", pid))
				delete(bySocket, target)
			}
		}
		dir.Close()
	}
	return listeners
}

// listening returns the rows of the listening sockets, which come first. It reads in small pieces and
// stops there, since the kernel walks its whole table of connections to fill a large one.
func listening(path string) (rows [][]string) {
	table, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	lines.Buffer(make([]byte, 0, 256), 256)
	for lines.Scan(); lines.Scan(); { // the first is the heading
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != "0A" {
			break
		}
		rows = append(rows, fields)
	}
	return rows
}

func socketAddress(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
