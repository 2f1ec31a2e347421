package podnet

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// socketRow is one line of /proc/net/tcp or its like.
type socketRow struct {
	local, remote netip.AddrPort
	inode         string
}

// Listeners returns the sockets that take new connections, or datagrams from anyone.
func (n *Namespace) Listeners(protocol facts.Protocol) facts.Fact[[]facts.Listener] {
	rows, err := n.socketRows(protocol)
	if err != nil {
		return facts.Missing[[]facts.Listener](rootfs.OutcomeOf(err))
	}
	var listeners []facts.Listener
	var inodes []string
	for _, row := range rows {
		if row.remote.Port() == 0 {
			listeners = append(listeners, facts.Listener{Address: row.local})
			inodes = append(inodes, row.inode)
		}
	}
	for i, pid := range proc.SocketOwners(inodes) {
		if pid != 0 {
			listeners[i].PID = pid
			listeners[i].Program = rootfs.FS{}.Text(fmt.Sprintf("/proc/%d/comm", pid))
		}
	}
	return facts.Known(listeners)
}

// proxied reports whether a connection to elsewhere ended on loopback, where a service mesh redirects it to.
func (n *Namespace) proxied(attempt facts.Attempt) bool {
	if attempt.To.Addr().IsLoopback() {
		return false
	}
	rows, _ := n.socketRows(facts.TCP) // without them, nothing speaks for a proxy
	return slices.ContainsFunc(rows, func(row socketRow) bool {
		return row.remote == attempt.From && row.local.Addr().IsLoopback()
	})
}

func (n *Namespace) socketRows(protocol facts.Protocol) ([]socketRow, error) {
	const columnLocal, columnRemote, columnInode = 1, 2, 9
	var ipv4, ipv6 []byte
	err := n.inside(func() (err error) {
		path := "/proc/thread-self/net/" + string(protocol)
		ipv6, _ = os.ReadFile(path + "6") // the kernel may have no IPv6
		ipv4, err = os.ReadFile(path)
		return err
	})
	var rows []socketRow
	for line := range strings.Lines(string(ipv4) + string(ipv6)) {
		columns := strings.Fields(line)
		if len(columns) <= columnInode {
			continue
		}
		row := socketRow{
			local:  proc.SocketAddress(columns[columnLocal]),
			remote: proc.SocketAddress(columns[columnRemote]),
			inode:  columns[columnInode],
		}
		if row.local.IsValid() { // a heading has no address
			rows = append(rows, row)
		}
	}
	return rows, err
}
