//go:build e2e

package packets

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// family is that of a case. Every case is written for IPv4, and translated if this is true.
type family bool

const ipv6 family = true

var addressPattern = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+(/\d+|:\d+)?`)

func (f family) pick(of4, of6 int) int {
	if f == ipv6 {
		return of6
	}
	return of4
}

func (f family) domain() int { return f.pick(unix.AF_INET, unix.AF_INET6) }

func (f family) addr(text string) netip.Addr { return netip.MustParseAddr(f.text(text)) }

func (f family) sockaddr(to netip.AddrPort) unix.Sockaddr {
	if f == ipv6 {
		return &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	}
	return &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
}

// anyAddress is the wildcard with a port.
func (f family) anyAddress(port int) unix.Sockaddr {
	return f.sockaddr(netip.AddrPortFrom(f.addr("0.0.0.0"), uint16(port)))
}

// text translates commands and rules. A word that starts with a backslash stays as it is.
func (f family) text(text string) string {
	if f != ipv6 {
		return strings.ReplaceAll(text, `\`, "")
	}
	text = strings.NewReplacer(
		`\ip `, "ip ", `\ipv4`, "ipv4",
		"ip saddr", "ip6 saddr", "ip daddr", "ip6 daddr", "ip protocol", "ip6 nexthdr", "ip ttl", "ip6 hoplimit",
		"table ip ", "table ip6 ", "nat ip to", "nat ip6 to", "nat ip addr", "nat ip6 addr",
		"ipv4_addr", "ipv6_addr", "nfproto ipv4", "nfproto ipv6",
		"family inet", "family inet6", "-m ttl --ttl", "-m hl --hl", "ufw-", "ufw6-",
		"icmp-host-prohibited", "icmp6-adm-prohibited", "icmp-port-unreachable", "icmp6-port-unreachable",
		"-p icmp", "-p ipv6-icmp", "ipv4.ip_forward", "ipv6.conf.all.forwarding", "call-iptables", "call-ip6tables",
	).Replace(text)
	return addressPattern.ReplaceAllStringFunc(text, toIPv6)
}

// toIPv6 keeps private addresses private.
func toIPv6(text string) string {
	special := map[string]string{
		"0.0.0.0": "::", "0.0.0.0/1": "::/1", "128.0.0.0/1": "8000::/1", "127.0.0.1": "::1", "127.0.0.0/8": "::1/128",
	}
	if translated, found := special[text]; found {
		return translated
	}
	if host, port, found := strings.Cut(text, ":"); found {
		return "[" + toIPv6(host) + "]:" + port
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return fmt.Sprint(toIPv6(prefix.Addr().String()), "/", prefix.Bits()+96)
	}
	start := "2001:db8::"
	if netip.MustParseAddr(text).IsPrivate() {
		start = "fd00::"
	}
	return netip.MustParseAddr(start + text).String()
}
