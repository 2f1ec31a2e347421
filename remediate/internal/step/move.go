package step

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
)

// Move replaces one address with another, only where it is the whole host of a field.
type Move struct {
	From netip.Addr `json:"from"`
	To   netip.Addr `json:"to"`
}

func (m Move) validate() error { return require("address", m.From.IsValid() && m.To.IsValid()) }

func (m Move) reversed() Move { return Move{From: m.To, To: m.From} }

// InValue takes an address, host:port or a URL, or a list of those, each with or without "name=".
func (m Move) InValue(value string) string {
	items := strings.Split(value, ",")
	for i, item := range items {
		items[i] = m.inItem(item)
	}
	return strings.Join(items, ",")
}

func (m Move) inItem(item string) string {
	start := strings.LastIndexByte(item, '=') + 1
	if scheme := strings.Index(item[start:], "://"); scheme >= 0 {
		start += scheme + len("://")
	}
	address, path, hasSlash := strings.Cut(item[start:], "/")
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	addr, _ := netip.ParseAddr(host)
	isCIDR := hasSlash && !strings.Contains(item, "://")
	if addr != m.From || isCIDR {
		return item
	}

	if port == "" {
		address = strings.Replace(address, host, m.To.String(), 1)
	} else {
		address = net.JoinHostPort(m.To.String(), port)
	}
	if hasSlash {
		address += "/" + path
	}
	return item[:start] + address
}

// InYAML applies InValue to the scalars at the paths. A path need not exist.
func (m Move) InYAML(data []byte, paths ...[]string) ([]byte, error) {
	for _, path := range paths {
		old := conf.ParseYAML(data).Scalar(path...)
		moved := m.InValue(old)
		if moved == old {
			continue
		}
		var err error
		data, err = conf.SetYAML(data, path, moved)
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// InManifest covers a static pod's flags, its probes and kubeadm's annotations. container is the
// path of the main container.
func (m Move) InManifest(data []byte, container []string) ([]byte, error) {
	doc := conf.ParseYAML(data)
	paths := [][]string{
		{"metadata", "annotations", "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"},
		{"metadata", "annotations", "kubeadm.kubernetes.io/etcd.advertise-client-urls"},
	}
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		paths = append(paths, slices.Concat(container, []string{probe, "httpGet", "host"}))
	}
	for _, field := range []string{"command", "args"} {
		list := slices.Concat(container, []string{field})
		flag := "" // a value may be the word after its flag
		for i := range doc.Len(list...) {
			path := slices.Concat(list, []string{strconv.Itoa(i)})
			if word := doc.Scalar(path...); strings.HasPrefix(word, "-") {
				flag, _, _ = strings.Cut(word, "=")
			}
			if takesAddress(flag) {
				paths = append(paths, path)
			}
		}
	}
	return m.InYAML(data, paths...)
}

// takesAddress leaves out --service-account-issuer: its URL is a name that tokens already carry.
func takesAddress(flag string) bool {
	suffixes := []string{"address", "-urls", "-servers", "initial-cluster", "master"}
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(flag, suffix) })
}

// InHosts changes the lines of a hosts file that give the old address to one of the names.
func (m Move) InHosts(data []byte, names ...string) []byte {
	for _, entry := range conf.Hosts("", data) {
		addr, _ := netip.ParseAddr(entry.Value)
		if addr != m.From || !slices.Contains(names, entry.Name) {
			continue
		}
		data = conf.EditLine(data, entry.Line, func(line string) string {
			if strings.Fields(line)[0] != entry.Value { // already moved, for another name on the line
				return line
			}
			return strings.Replace(line, entry.Value, m.To.String(), 1)
		})
	}
	return data
}
