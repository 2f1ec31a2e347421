package snapshot

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// Anonymize returns a copy in which host names and addresses are replaced consistently. What was
// in one subnet still is.
func Anonymize(snapshot *facts.Snapshot) (*facts.Snapshot, error) {
	data, err := json.Marshal(snapshot)
	if err != nil {
		return nil, err
	}
	a := anonymizer{key: rand.Text(), names: aliases(snapshot, string(data)), address: regexp.MustCompile(`(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})(?:/\d{1,3})?`)}
	for _, text := range a.address.FindAllString(string(data), -1) {
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Bits() > 0 && !slices.Contains(a.networks, prefix.Masked()) {
			a.networks = append(a.networks, prefix.Masked())
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if data, err = json.Marshal(a.walk("", tree)); err != nil {
		return nil, err
	}
	anonymous := new(facts.Snapshot)
	return anonymous, json.Unmarshal(data, anonymous)
}

type anonymizer struct {
	key      string
	names    map[string]string
	address  *regexp.Regexp
	networks []netip.Prefix
}

func (a anonymizer) walk(field string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		changed := map[string]any{}
		for key, child := range value {
			changed[pickKey(field, key, a.text)] = a.walk(key, child)
		}
		return changed
	case []any:
		for i, item := range value {
			value[i] = a.walk(field, item)
		}
	case string:
		if slices.Contains([]string{"systemUUID", "bootID", "machineID"}, field) && value != "" {
			return fmt.Sprintf("%.16x", sha256.Sum256([]byte(a.key+strings.ToLower(value))))
		} else if !slices.Contains([]string{"role", "stage", "state", "kind", "level", "result", "consumer", "component", "version", "kernelRelease"}, field) {
			return a.text(value)
		}
	}
	return value
}

// pickKey changes the keys of the maps that are keyed by data rather than by field.
func pickKey(parent, key string, change func(string) string) string {
	if slices.Contains([]string{"nodes", "servers", "mirrors", "logs"}, parent) && !slices.Contains([]string{"state", "value", "error"}, key) {
		return change(key)
	}
	return key
}

func (a anonymizer) text(text string) string {
	text = a.address.ReplaceAllStringFunc(text, func(found string) string {
		host, length, _ := strings.Cut(found, "/")
		addr, err := netip.ParseAddr(host)
		if err != nil || addr.IsLoopback() || addr.IsUnspecified() || addr.IsLinkLocalUnicast() {
			return found
		}
		return strings.TrimSuffix(a.scramble(addr).String()+"/"+length, "/")
	})
	var out strings.Builder
	longestFirst := slices.SortedFunc(maps.Keys(a.names), func(x, y string) int { return len(y) - len(x) })
	for at := 0; at < len(text); at++ {
		i := -1
		if (at == 0 || !isWord(text[at-1])) && !strings.HasSuffix(text[:at], "kubernetes.io/") {
			i = slices.IndexFunc(longestFirst, func(name string) bool {
				end := at + len(name)
				return end <= len(text) && strings.EqualFold(text[at:end], name) && (end == len(text) || !isWord(text[end]))
			})
		}
		if i < 0 {
			out.WriteByte(text[at])
			continue
		}
		out.WriteString(a.names[longestFirst[i]])
		at += len(longestFirst[i]) - 1
	}
	return out.String()
}

func isWord(c byte) bool { return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }

// scramble flips each bit by a keyed hash of the bits before it, which keeps common prefixes common.
// The first byte, the host part of a known network and kubeadm's default Service range stay.
func (a anonymizer) scramble(addr netip.Addr) netip.Addr {
	services := netip.MustParsePrefix("10.96.0.0/12")
	raw := addr.AsSlice()
	for bit := 8; bit < addr.BitLen(); bit++ {
		before, _ := addr.Prefix(bit)
		inside := slices.ContainsFunc(a.networks, func(network netip.Prefix) bool { return network.Bits() <= bit && network.Contains(addr) })
		if !inside && !before.Overlaps(services) && sha256.Sum256([]byte(a.key + before.String()))[0]&1 == 1 {
			raw[bit/8] ^= 0x80 >> (bit % 8)
		}
	}
	scrambled, _ := netip.AddrFromSlice(raw)
	return scrambled
}
