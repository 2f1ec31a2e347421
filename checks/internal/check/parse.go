package check

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// HostOf returns the host in a URL, in host:port, or in a bare host.
func HostOf(address string) string {
	if _, err := netip.ParseAddr(address); err == nil {
		return address
	}
	return ParseURL(address).Hostname()
}

func ParseURL(address string) *url.URL {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	if parsed, err := url.Parse(address); err == nil {
		return parsed
	}
	return &url.URL{}
}

func AddrOf(address string) netip.Addr {
	addr, _ := netip.ParseAddr(HostOf(address))
	return addr
}

// AddressesIn finds the addresses in a flag's value: bare, in URLs, or in name=URL pairs.
func AddressesIn(value string) []netip.Addr {
	var found []netip.Addr
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '=' }) {
		if addr := AddrOf(part); addr.IsValid() && (strings.Contains(part, "://") || !strings.Contains(part, "/")) {
			found = append(found, addr)
		}
	}
	return found
}

func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func ParsePrefixes(text string) []netip.Prefix {
	var found []netip.Prefix
	for _, word := range SplitList(text) {
		if prefix, err := netip.ParsePrefix(word); err == nil {
			found = append(found, prefix.Masked())
		}
	}
	return found
}

func Distinct(names []string) []string {
	var kept []string
	for _, name := range names {
		if name != "" && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// Filter returns the items that keep wants.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// MentionsAny takes signs in lower case.
func MentionsAny(text string, signs ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}
