package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

type endpoint struct {
	url, source string
	cas         []string
	skipVerify  bool
}

// Registries tries each registry the way the runtime would, through its mirrors and its proxy, and
// asks each nameserver about the names on the way. It does not follow redirects to other hosts.
func (r Reader) Registries(ctx context.Context, hosts []string, runtime facts.Runtime, resolver facts.Resolver) ([]facts.Registry, []facts.DNSAnswer) {
	variables, _ := proc.Environment(r.FS, runtime.Unit.Value.PID)
	proxy := proc.ProxyOf(variables)
	proxyFor := (&httpproxy.Config{HTTPProxy: proxy.HTTP, HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}).ProxyFunc()
	names := &nameAsker{reader: r, resolver: resolver, addresses: map[string]string{}}
	registries := make([]facts.Registry, len(hosts))
	var group task.Group
	for i, host := range hosts {
		endpoints := r.endpoints(host, runtime)
		registries[i] = facts.Registry{Host: host, Endpoints: make([]facts.Endpoint, len(endpoints))}
		for j, target := range endpoints {
			result := &registries[i].Endpoints[j]
			parsed, err := url.Parse(target.url)
			if err != nil {
				result.Probe = probe.Classify(target.url, err)
				continue
			}
			result.Source, result.Lookup = target.source, parsed.Hostname()
			via, _ := proxyFor(parsed)
			if via != nil {
				result.Proxy, result.Lookup = via.Scheme+"://"+via.Host, via.Hostname()
			}
			if _, listed := resolver.Hosts.Value.Get(result.Lookup); listed || net.ParseIP(result.Lookup) != nil {
				result.Lookup = ""
			}
			names.ask(ctx, &group, result.Lookup)
			group.Go(func() { result.Probe = r.tryEndpoint(ctx, target, via, names) })
		}
	}
	group.Wait()
	return registries, names.answers
}

func (r Reader) tryEndpoint(ctx context.Context, target endpoint, via *url.URL, names *nameAsker) facts.Probe {
	config := &tls.Config{InsecureSkipVerify: target.skipVerify}
	if len(target.cas) > 0 {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		for _, path := range target.cas {
			data, _ := r.FS.Read(path)
			config.RootCAs.AppendCertsFromPEM(data)
		}
	}
	transport := r.Dialer.Transport(config)
	transport.Proxy, transport.DialContext = http.ProxyURL(via), names.dial
	base := strings.TrimSuffix(strings.TrimSuffix(target.url, "/"), "/v2")
	result, reply := probe.HTTP(ctx, transport, probe.Request{URL: base + "/v2/"})
	if result.Target = probe.Classify(base, nil).Target; reply.Status >= http.StatusInternalServerError {
		result.Result, result.Detail = facts.Unhealthy, fmt.Sprintf("HTTP %d", reply.Status)
	}
	return result
}

// endpoints lists a registry's mirrors and then the registry, as the runtime tries them.
func (r Reader) endpoints(host string, runtime facts.Runtime) []endpoint {
	origin := endpoint{url: "https://" + strings.Replace(host, "docker.io", "registry-1.docker.io", 1)}
	if addr, err := netip.ParseAddrPort(host); strings.HasPrefix(host, "localhost") || err == nil && addr.Addr().IsLoopback() {
		return []endpoint{{url: "https://" + host, skipVerify: true}, {url: "http://" + host}}
	}
	var endpoints []endpoint
	mirrors, ok := runtime.Config.Mirrors[host]
	if !ok {
		mirrors = runtime.Config.Mirrors["*"]
	}
	for _, mirror := range mirrors {
		endpoints = append(endpoints, endpoint{url: mirror, source: runtime.Kind + "'s configuration"})
	}
	for _, root := range filepath.SplitList(runtime.Config.Settings.Value(facts.RegistryConfigPath)) {
		name, port, _ := strings.Cut(host, ":")
		for _, folder := range []string{name + "_" + port + "_", host, "_default"} {
			if dir := filepath.Join(root, folder); r.FS.Stat(dir).OK() {
				return append(endpoints, r.hostsFile(dir, origin)...)
			}
		}
	}
	return append(endpoints, origin)
}

func (r Reader) hostsFile(dir string, origin endpoint) []endpoint {
	data, file := r.FS.Read(dir + "/hosts.toml")
	doc, err := conf.ParseTOML(data)
	if !file.OK() || err != nil { // containerd then falls back to Docker's layout
		origin.cas = r.FS.Glob(dir + "/*.crt")
		return []endpoint{origin}
	}
	describe := func(address string, table ...string) endpoint {
		if !strings.Contains(address, "://") {
			address = "https://" + address
		}
		found := endpoint{url: address, source: file.Path, skipVerify: doc.Get(append(table, "skip_verify")...) == true}
		for _, ca := range doc.Strings(append(table, "ca")...) {
			found.cas = append(found.cas, rootfs.Absolute(dir, ca))
		}
		return found
	}
	table, _ := doc.Get("host").(map[string]any)
	var mirrors []string
	for address := range table {
		mirrors = append(mirrors, address)
	}
	slices.SortFunc(mirrors, func(a, b string) int { return doc.Line("host", a) - doc.Line("host", b) })
	var endpoints []endpoint
	for _, address := range mirrors {
		endpoints = append(endpoints, describe(address, "host", address))
	}
	if server, ok := doc.Get("server").(string); ok {
		origin.url = server
	}
	return append(endpoints, describe(origin.url))
}

// nameAsker asks every nameserver about a name at once, and remembers the answers.
type nameAsker struct {
	reader    Reader
	resolver  facts.Resolver
	asked     []string
	mutex     sync.Mutex
	answers   []facts.DNSAnswer
	addresses map[string]string
}

func (n *nameAsker) ask(ctx context.Context, group *task.Group, name string) {
	if name == "" || slices.Contains(n.asked, name) {
		return
	}
	n.asked = append(n.asked, name)
	const usedByResolvers = 3
	for _, server := range n.resolver.Nameservers[:min(usedByResolvers, len(n.resolver.Nameservers))] {
		group.Go(func() {
			answer, addresses := n.reader.Dialer.DNS(ctx, server.Value, name)
			n.mutex.Lock()
			defer n.mutex.Unlock()
			n.answers = append(n.answers, facts.DNSAnswer{Probe: answer, Name: name})
			if len(addresses) > 0 {
				n.addresses[name] = addresses[0]
			}
		})
	}
}

// dial resolves as the runtime does. That waits five seconds for a silent first nameserver, so
// after one second a later server's answer is taken instead.
func (n *nameAsker) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	if n.reader.Dialer.LocalOnly {
		return n.reader.Dialer.DialContext(ctx, network, address)
	}
	resolved := make(chan error, 1)
	go func() {
		_, err := net.DefaultResolver.LookupHost(ctx, host)
		resolved <- err
	}()
	for {
		select {
		case err := <-resolved:
			if err != nil {
				return nil, err
			}
			return n.reader.Dialer.DialContext(ctx, network, address)
		case <-time.After(time.Second):
			n.mutex.Lock()
			known := n.addresses[host]
			n.mutex.Unlock()
			if known != "" {
				return n.reader.Dialer.DialContext(ctx, network, net.JoinHostPort(known, port))
			}
		}
	}
}
