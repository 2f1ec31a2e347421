package check

import (
	"net/netip"
	"net/url"
	"strings"
)

// HostOf returns the host in a URL, in host:port, or in a bare host.
func HostOf(address string) string {
	// As a URL, a bare IPv6 address would lose its last group as a port.
	if _, err := netip.ParseAddr(address); err == nil {
		return address
	}
	return ParseURL(address).Hostname()
}

// ParseURL parses a URL or host:port. It returns an empty URL, never nil, for one that is not valid.
func ParseURL(address string) *url.URL {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return &url.URL{}
	}
	return parsed
}

// AddrOf is HostOf as an IP address. For a host name, the result is not valid.
func AddrOf(address string) netip.Addr {
	addr, _ := netip.ParseAddr(HostOf(address))
	return addr
}

// AddressesIn finds the IP addresses in a flag's value: bare, in URLs, or in name=URL pairs.
func AddressesIn(value string) []netip.Addr {
	var found []netip.Addr
	for _, part := range splitFlagValue(value) {
		isCIDR := strings.Contains(part, "/") && !strings.Contains(part, "://")
		if addr := AddrOf(part); addr.IsValid() && !isCIDR {
			found = append(found, addr)
		}
	}
	return found
}

// splitFlagValue splits a value such as "a=1,b=2" into its keys and values.
func splitFlagValue(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '=' })
}

// SplitList splits a list at commas and spaces.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// ParsePrefixes returns the valid CIDRs in a list, with their host bits cleared.
func ParsePrefixes(text string) []netip.Prefix {
	var found []netip.Prefix
	for _, word := range SplitList(text) {
		if prefix, err := netip.ParsePrefix(word); err == nil {
			found = append(found, prefix.Masked())
		}
	}
	return found
}
