package snapshot

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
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
	a := anonymizer{key: rand.Text(), names: aliases(snapshot), address: regexp.MustCompile(`(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})(?:/\d{1,3})?`)}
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

func aliases(s *facts.Snapshot) map[string]string {
	names := map[string]string{}
	add := func(kind string, all ...string) {
		for _, name := range all {
			if parsed, err := url.Parse("https://" + name[strings.LastIndex(name, "//")+1:]); err == nil && strings.Contains(name, ":") {
				name = strings.Split(strings.TrimPrefix(parsed.Host+parsed.Path, "/"), ":")[0]
			}
			name = strings.ToLower(strings.Trim(name, "*."))
			_, notAddress := netip.ParseAddr(name)
			public := slices.ContainsFunc([]string{"k8s.io", "docker.io", "quay.io", "ghcr.io", "gcr.io", "cluster.local", "svc"}, func(known string) bool { return strings.HasSuffix(name, known) })
			if notAddress != nil && name != "" && name != "root" && !public && names[name] == "" && !strings.ContainsAny(name, "[/") &&
				!slices.ContainsFunc([]string{"localhost", "kubernetes", "ip6-"}, func(start string) bool { return strings.HasPrefix(name, start) }) {
				names[name] = kind + strconv.Itoa(len(names)+1)
				if strings.Contains(name, ".") {
					names[name] += ".example"
				}
			}
		}
	}
	node := &s.Node
	add("node", node.Name, node.Machine.Hostname)
	for _, other := range s.Cluster.Nodes.Value {
		add("node", other.Name)
	}
	for _, member := range node.Etcd.Members.Value {
		add("node", member.Name)
	}
	for _, entry := range node.Resolver.Hosts.Value {
		add("host", entry.Name)
	}
	for _, pair := range node.PKI {
		add("host", pair.Certificate.Names...)
	}
	for _, k := range node.Kubeconfigs {
		add("host", k.Server.Value)
		add("user", k.Owner)
		if k.Client != nil && strings.HasPrefix(k.Client.Certificate.CommonName, "system:node:") {
			add("node", strings.TrimPrefix(k.Client.Certificate.CommonName, "system:node:"))
		}
	}
	for _, registry := range node.Registries {
		add("registry", registry.Host)
		for _, endpoint := range registry.Endpoints {
			add("registry", endpoint.Target)
		}
	}
	for _, mirrors := range node.Runtime.Config.Mirrors {
		add("registry", mirrors...)
	}
	proxies := []facts.Proxy{node.Runtime.Proxy.Value, node.Runtime.ShellProxy}
	for _, manifest := range node.Manifests {
		proxies = append(proxies, manifest.Proxy)
		for _, flag := range manifest.Flags {
			for part := range strings.SplitSeq(flag.Value, ",") {
				if strings.Contains(part, "://") {
					add("host", part)
				}
			}
		}
	}
	for _, proxy := range proxies {
		add("proxy", append(strings.Split(proxy.NoProxy, ","), proxy.HTTP, proxy.HTTPS)...)
	}
	for _, pod := range s.Cluster.Pods.Value {
		for _, container := range pod.Spec.Containers {
			_, registry := facts.ImageName(container.Image)
			add("registry", registry)
		}
	}
	add("host", s.Cluster.Access.Value.Server, s.Cluster.Setting(facts.KubeadmConfigMap, "controlPlaneEndpoint"), s.Cluster.Setting(facts.ClusterInfo, "server"))
	return names
}
