package host

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
)

const (
	// firstDynamicPort starts the NodePorts and the ephemeral ports, which no component listens on.
	firstDynamicPort = 30000
	// maxDescriptors bounds the search: servers open their listening sockets early, and some hold a
	// hundred thousand others.
	maxDescriptors = 64
)

// The columns of /proc/net/tcp, and its code for TCP_LISTEN.
const (
	columnLocalAddress = 1
	columnState        = 3
	columnInode        = 9
	stateListen        = "0A"
)

// listeners returns the listening sockets and their processes. It reads /proc, which unlike
// sock_diag needs no kernel module.
func (r reader) listeners() []facts.Listener {
	var listeners []facts.Listener
	unclaimed := map[string]int{}
	var rows [][]string
	// If the namespace cannot be entered, the network's fact says so.
	_ = r.inNamespace(func() { rows = slices.Concat(listeningRows(threadNet+"tcp"), listeningRows(threadNet+"tcp6")) })
	for _, row := range rows {
		if address := socketAddress(row[columnLocalAddress]); address.IsValid() && address.Port() < firstDynamicPort {
			unclaimed["socket:["+row[columnInode]+"]"] = len(listeners)
			listeners = append(listeners, facts.Listener{Address: address})
		}
	}
	for _, pid := range proc.Pids() {
		if len(unclaimed) == 0 {
			break
		}
		for _, target := range descriptorTargets(pid) {
			if i, ok := unclaimed[target]; ok {
				listeners[i].PID = pid
				listeners[i].Program = r.FS.Text(fmt.Sprintf("/proc/%d/comm", pid))
				delete(unclaimed, target)
			}
		}
	}
	return listeners
}

// descriptorTargets returns the start of what a process's first descriptors lead to.
func descriptorTargets(pid int) []string {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return nil // it has exited, or is another user's
	}
	defer dir.Close()
	descriptors, _ := dir.Readdirnames(maxDescriptors)
	var targets []string
	for _, descriptor := range descriptors {
		var buffer [32]byte // enough for socket:[INODE]
		if length, err := unix.Readlinkat(int(dir.Fd()), descriptor, buffer[:]); err == nil {
			targets = append(targets, string(buffer[:length]))
		}
	}
	return targets
}

// listeningRows returns the rows of the listening sockets, which come first. It reads in small pieces and
// stops there, since the kernel walks its whole table of connections to fill a large one.
func listeningRows(path string) [][]string {
	const longestRow = 256
	table, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	lines.Buffer(make([]byte, 0, longestRow), longestRow)
	lines.Scan() // the heading
	var rows [][]string
	for lines.Scan() {
		row := strings.Fields(lines.Text())
		if len(row) <= columnInode || row[columnState] != stateListen {
			break
		}
		rows = append(rows, row)
	}
	return rows
}

// socketAddress reads ADDRESS:PORT in hexadecimal. The kernel prints the address as 32-bit words in
// the machine's own byte order.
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
