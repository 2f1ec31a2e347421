package proc

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds the search: servers open their listening sockets early, and some hold a
// hundred thousand others.
const maxDescriptors = 64

// SocketOwners returns, for the inode of each socket, a process that holds it, or 0.
func SocketOwners(inodes []string) []int {
	owners := make([]int, len(inodes))
	unclaimed := map[string]int{}
	for i, inode := range inodes {
		unclaimed["socket:["+inode+"]"] = i
	}
	for _, pid := range Pids() {
		if len(unclaimed) == 0 {
			break
		}
		for _, target := range descriptorTargets(pid) {
			if i, ok := unclaimed[target]; ok {
				owners[i] = pid
				delete(unclaimed, target)
			}
		}
	}
	return owners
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

// SocketAddress reads ADDRESS:PORT in hexadecimal. The kernel prints the address as 32-bit words in
// the machine's own byte order.
func SocketAddress(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
