package checks

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// hostOf returns the host in a URL, in host:port, or in a bare host.
func hostOf(address string) string {
	if _, err := netip.ParseAddr(address); err == nil {
		return address
	}
	return parseURL(address).Hostname()
}

func parseURL(address string) *url.URL {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	if parsed, err := url.Parse(address); err == nil {
		return parsed
	}
	return &url.URL{}
}

func addrOf(address string) netip.Addr {
	addr, _ := netip.ParseAddr(hostOf(address))
	return addr
}

// addressesIn finds the addresses in a flag's value: bare, in URLs, or in name=URL pairs.
func addressesIn(value string) []netip.Addr {
	var found []netip.Addr
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '=' }) {
		if addr := addrOf(part); addr.IsValid() && (strings.Contains(part, "://") || !strings.Contains(part, "/")) {
			found = append(found, addr)
		}
	}
	return found
}

func commas(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func prefixes(text string) []netip.Prefix {
	var found []netip.Prefix
	for _, word := range commas(text) {
		if prefix, err := netip.ParsePrefix(word); err == nil {
			found = append(found, prefix.Masked())
		}
	}
	return found
}

func distinct(names []string) []string {
	var kept []string
	for _, name := range names {
		if name != "" && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// only returns the items that keep wants.
func only[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// mentionsAny takes signs in lower case.
func mentionsAny(text string, signs ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}
