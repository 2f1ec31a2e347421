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
	"unicode"
	"unicode/utf8"

	"kdoctor/internal/facts"
)

// addressPattern matches whatever looks like an IPv4 or IPv6 address, with or without a prefix length.
var addressPattern = regexp.MustCompile(
	`(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})(?:/\d{1,3})?`)

// Anonymize returns a copy in which host names and addresses are replaced consistently. Addresses
// that were in one subnet still are.
func Anonymize(snapshot *facts.Snapshot) (*facts.Snapshot, error) {
	data, err := json.Marshal(snapshot)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a float64 would round large integers
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	data, err = json.Marshal(newAnonymizer(snapshot, string(data)).walk("", tree))
	if err != nil {
		return nil, err
	}
	anonymous := new(facts.Snapshot)
	return anonymous, json.Unmarshal(data, anonymous)
}

type anonymizer struct {
	key          string // random and never stored, so that the hashes cannot be reversed by guessing
	aliases      aliases
	longestFirst []string       // the keys of aliases; a name may start with a shorter one
	networks     []netip.Prefix // every CIDR in the snapshot
}

// newAnonymizer collects the names and networks of a snapshot. asJSON is that snapshot, encoded.
func newAnonymizer(snapshot *facts.Snapshot, asJSON string) anonymizer {
	a := anonymizer{key: rand.Text(), aliases: findAliases(snapshot, asJSON)}
	a.longestFirst = slices.SortedFunc(maps.Keys(a.aliases), func(x, y string) int { return len(y) - len(x) })
	for _, text := range addressPattern.FindAllString(asJSON, -1) {
		prefix, err := netip.ParsePrefix(text)
		if err == nil && prefix.Bits() > 0 && !slices.Contains(a.networks, prefix.Masked()) {
			a.networks = append(a.networks, prefix.Masked())
		}
	}
	return a
}

// walk anonymizes decoded JSON. field is the key under which value is stored.
func (a anonymizer) walk(field string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		changed := map[string]any{}
		for key, child := range value {
			newKey := key
			if keyIsData(field, key) {
				newKey = a.text(key)
			}
			changed[newKey] = a.walk(key, child)
		}
		return changed
	case []any:
		for i, item := range value {
			value[i] = a.walk(field, item)
		}
	case string:
		return a.fieldValue(field, value)
	}
	return value
}

// keyIsData reports whether a JSON key is a host's name or address, rather than the name of a field.
func keyIsData(parent, key string) bool {
	keyedByData := slices.Contains([]string{"nodes", "servers", "mirrors", "logs"}, parent)
	isFactField := slices.Contains([]string{"state", "value", "error"}, key)
	return keyedByData && !isFactField
}

func (a anonymizer) fieldValue(field, value string) string {
	if value == "" {
		return ""
	}
	switch field {
	case "systemUUID", "bootID", "machineID":
		// Equal IDs stay equal, so that cloned machines can still be found.
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(a.key+strings.ToLower(value))))
	case "role", "stage", "state", "kind", "level", "result", "consumer", "component", "version", "kernelRelease":
		// These must survive a host that is named "worker", and a version that looks like an address.
		return value
	}
	return a.text(value)
}

func (a anonymizer) text(text string) string {
	return a.replaceNames(addressPattern.ReplaceAllStringFunc(text, a.replaceAddress))
}

// replaceAddress replaces one match of addressPattern, unless it says nothing about the network.
func (a anonymizer) replaceAddress(match string) string {
	host, length, hasLength := strings.Cut(match, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return match
	}
	if addr.IsLoopback() || addr.IsUnspecified() || addr.IsLinkLocalUnicast() {
		return match
	}
	if hasLength {
		return a.scramble(addr).String() + "/" + length
	}
	return a.scramble(addr).String()
}

func (a anonymizer) replaceNames(text string) string {
	var out strings.Builder
	for at := 0; at < len(text); {
		if name, found := a.nameAt(text, at); found {
			out.WriteString(a.aliases[name])
			at += len(name)
		} else {
			out.WriteByte(text[at])
			at++
		}
	}
	return out.String()
}

// nameAt returns the longest private name that stands at an offset as a whole word, in any case.
func (a anonymizer) nameAt(text string, at int) (name string, found bool) {
	if at > 0 && isAlphanumeric(text[at-1]) {
		return "", false
	}
	// A node may be named like a label, as in node-role.kubernetes.io/control-plane.
	if strings.HasSuffix(text[:at], "kubernetes.io/") {
		return "", false
	}
	for _, name := range a.longestFirst {
		end := at + len(name)
		if end > len(text) || !strings.EqualFold(text[at:end], name) {
			continue
		}
		if end == len(text) || !isAlphanumeric(text[end]) {
			return name, true
		}
	}
	return "", false
}

func isAlphanumeric(c byte) bool {
	return c < utf8.RuneSelf && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)))
}

// scramble flips each bit by a keyed hash of the bits before it, which keeps common prefixes common.
// The first byte, the host part of a known network and kubeadm's default service CIDR stay.
func (a anonymizer) scramble(addr netip.Addr) netip.Addr {
	serviceCIDR := netip.MustParsePrefix("10.96.0.0/12")
	raw := addr.AsSlice()
	for bit := 8; bit < addr.BitLen(); bit++ {
		before, _ := addr.Prefix(bit)
		inHostPart := slices.ContainsFunc(a.networks, func(network netip.Prefix) bool {
			return network.Bits() <= bit && network.Contains(addr)
		})
		if inHostPart || before.Overlaps(serviceCIDR) {
			continue
		}
		hash := sha256.Sum256([]byte(a.key + before.String()))
		if hash[0]&1 == 1 {
			raw[bit/8] ^= 0x80 >> (bit % 8)
		}
	}
	scrambled, _ := netip.AddrFromSlice(raw)
	return scrambled
}
