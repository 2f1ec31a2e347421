package remediate

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
)

// move replaces one address with another, only where it is the whole host of a field.
type move struct {
	From netip.Addr `json:"from"`
	To   netip.Addr `json:"to"`
}

// inValue takes an address, host:port or a URL, or a list of those, each with or without "name=".
func (v move) inValue(value string) string {
	items := strings.Split(value, ",")
	for i, item := range items {
		start := strings.LastIndexByte(item, '=') + 1
		if scheme := strings.Index(item[start:], "://"); scheme >= 0 {
			start += scheme + len("://")
		}
		address, path, slash := strings.Cut(item[start:], "/")
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host = strings.Trim(address, "[]")
		}
		if addr, _ := netip.ParseAddr(host); addr != v.From || slash && !strings.Contains(item, "://") { // a range is no address
			continue
		}
		items[i] = item[:start] + strings.Replace(address, host, v.To.String(), 1)
		if port != "" {
			items[i] = item[:start] + net.JoinHostPort(v.To.String(), port)
		}
		if slash {
			items[i] += "/" + path
		}
	}
	return strings.Join(items, ",")
}

func (v move) inYAML(data []byte, paths ...[]string) (_ []byte, err error) {
	for _, path := range paths {
		if old := conf.ParseYAML(data).Scalar(path...); v.inValue(old) != old && err == nil {
			data, err = conf.SetYAML(data, path, v.inValue(old))
		}
	}
	return data, err
}

// inManifest covers flags, probes and kubeadm's annotations. An issuer's URL is a name that tokens
// already carry, so it stays.
func (v move) inManifest(data []byte, container []string) ([]byte, error) {
	doc := conf.ParseYAML(data)
	paths := [][]string{
		{"metadata", "annotations", "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"},
		{"metadata", "annotations", "kubeadm.kubernetes.io/etcd.advertise-client-urls"},
	}
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		paths = append(paths, slices.Concat(container, []string{probe, "httpGet", "host"}))
	}
	for _, field := range []string{"command", "args"} {
		flag := ""
		for i := range doc.Len(append(slices.Clip(container), field)...) {
			path := slices.Concat(container, []string{field, strconv.Itoa(i)})
			if word := doc.Scalar(path...); strings.HasPrefix(word, "-") {
				flag, _, _ = strings.Cut(word, "=")
			}
			if slices.ContainsFunc([]string{"address", "-urls", "-servers", "initial-cluster", "master"}, func(end string) bool { return strings.HasSuffix(flag, end) }) {
				paths = append(paths, path)
			}
		}
	}
	return v.inYAML(data, paths...)
}

// inHosts changes the lines that give the old address to one of the node's own names.
func (v move) inHosts(data []byte, names ...string) []byte {
	for _, entry := range conf.Hosts("", data) {
		if addr, _ := netip.ParseAddr(entry.Value); addr == v.From && slices.Contains(names, entry.Name) {
			data = conf.EditLine(data, entry.Line, func(line string) string {
				if strings.Fields(line)[0] != entry.Value {
					return line
				}
				return strings.Replace(line, entry.Value, v.To.String(), 1)
			})
		}
	}
	return data
}
