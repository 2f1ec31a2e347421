package probe

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"
)

// ErrMetadata is the answer to a dial of a cloud's metadata service, which hands out the machine's credentials.
var ErrMetadata = errors.New("kdoctor never asks a cloud's metadata service")

// IsMetadata reports whether an address is that of a cloud's metadata service.
func IsMetadata(addr netip.Addr) bool {
	// Most clouds, AWS over IPv6, its ECS and EKS agents, Alibaba, Azure's wire server and Oracle's classic one.
	services := []string{
		"169.254.169.254", "fd00:ec2::254", "169.254.170.2", "169.254.170.23", "100.100.100.200", "168.63.129.16", "192.0.0.192",
		"fd00:ec2::23", "fd20:ce::254", "fd00:c1::a9fe:a9fe", // EKS, Google and Oracle over IPv6
	}
	return slices.Contains(services, addr.Unmap().WithZone("").String())
}

// refuseMetadata runs once a name has been resolved, so no name leads there either.
func refuseMetadata(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	// Some of them are the machine's nameserver too.
	const dnsPort = 53
	if err == nil && target.Port() != dnsPort && IsMetadata(target.Addr()) {
		return ErrMetadata
	}
	return nil
}
