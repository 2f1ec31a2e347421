package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// endpoint is a registry or a mirror, as the runtime is told to reach it.
type endpoint struct {
	url        string
	source     string
	cas        []string
	skipVerify bool
}

type registryProbes struct {
	registries         []facts.Registry
	answers            []facts.DNSAnswer
	withoutEnvironment bool // they were made before the runtime's process was known
}

// probeRegistries tries each registry the way the runtime would, through its mirrors and its proxy, and
// asks each nameserver about the names on the way. It also asks for the manifests of the wanted images.
func (r reader) probeRegistries(
	ctx context.Context, hosts []string, wanted []facts.Image, runtime facts.Runtime, resolver facts.Resolver,
) registryProbes {
	// The facts lack the proxy's password, so the environment is read again.
	variables, _ := proc.Environment(r.FS, runtime.Unit.Value.PID)
	proxy := proc.ProxyOf(variables)
	proxyFor := (&httpproxy.Config{HTTPProxy: proxy.HTTP, HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}).ProxyFunc()

	names := newLookups(r.Dialer, resolver)
	var registries []facts.Registry
	var group task.Group
	for _, host := range hosts {
		endpoints := r.endpoints(host, runtime)
		results := make([]facts.Endpoint, len(endpoints))
		registries = append(registries, facts.Registry{Host: host, Endpoints: results})
		for i, target := range endpoints {
			address, err := url.Parse(target.url)
			if err != nil {
				results[i].Probe = probe.Classify(target.url, err)
				continue
			}
			via, _ := proxyFor(address) // the runtime too goes direct if its proxy is no URL
			results[i] = describeRoute(address, via, resolver)
			results[i].Source = target.source
			names.start(ctx, &group, results[i].Lookup)
			images := slices.DeleteFunc(slices.Clone(wanted), func(image facts.Image) bool { return image.Registry != host })
			group.Go(func() { results[i].Probe, results[i].Lacks = r.probeEndpoint(ctx, target, via, names, images) })
		}
	}
	group.Wait()
	return registryProbes{registries: registries, answers: names.answers}
}

// describeRoute says which name this machine must resolve. Behind a proxy, that is only the proxy's.
func describeRoute(address, via *url.URL, resolver facts.Resolver) facts.Endpoint {
	route := facts.Endpoint{Lookup: address.Hostname()}
	if via != nil {
		route.Proxy = via.Scheme + "://" + via.Host
		route.Lookup = via.Hostname()
	}
	if _, inHostsFile := resolver.Hosts.Value.Get(route.Lookup); inHostsFile || net.ParseIP(route.Lookup) != nil {
		route.Lookup = ""
	}
	return route
}

func (r reader) probeEndpoint(
	ctx context.Context, target endpoint, via *url.URL, names *lookups, images []facts.Image,
) (result facts.Probe, lacks []string) {
	transport := r.Dialer.Transport(&tls.Config{InsecureSkipVerify: target.skipVerify, RootCAs: r.rootCAs(target.cas)})
	transport.Proxy = http.ProxyURL(via)
	transport.DialContext = names.dial
	base := strings.TrimSuffix(strings.TrimSuffix(target.url, "/"), "/v2")
	result, reply := probe.HTTP(ctx, transport, probe.Request{URL: base + "/v2/"})
	result.Target = redact.Line(base)
	if reply.Status >= http.StatusInternalServerError { // a 401 is how a working registry answers
		result.Result = facts.Unhealthy
		result.Detail = fmt.Sprintf("HTTP %d", reply.Status)
	}
	// A mirror with a path of its own may lay out its API in another way.
	if !result.OK() || reply.Status == http.StatusNotFound {
		return result, nil
	}
	for i, lacking := range task.Map(images, func(image facts.Image) bool { return lacksImage(ctx, transport, base, image.Name) }) {
		if lacking {
			lacks = append(lacks, images[i].Name)
		}
	}
	return result, lacks
}

// rootCAs adds a registry's own CAs to the machine's, as the runtimes do. nil stands for the machine's alone.
func (r reader) rootCAs(paths []string) *x509.CertPool {
	if len(paths) == 0 {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, path := range paths {
		data, _ := r.FS.Read(path) // a missing one shows as an unknown CA
		pool.AppendCertsFromPEM(data)
	}
	return pool
}

// endpoints lists a registry's mirrors and then the registry, as the runtime tries them.
func (r reader) endpoints(host string, runtime facts.Runtime) []endpoint {
	if isLocalRegistry(host) {
		return []endpoint{{url: "https://" + host, skipVerify: true}, {url: "http://" + host}}
	}
	origin := endpoint{url: "https://" + host}
	if host == "docker.io" {
		origin.url = "https://registry-1.docker.io"
	}
	mirrors, ok := runtime.Config.Mirrors[host]
	if !ok {
		mirrors = runtime.Config.Mirrors["*"]
	}
	var endpoints []endpoint
	for _, mirror := range mirrors {
		endpoints = append(endpoints, r.withTLS(endpoint{url: mirror, source: runtime.Kind + "'s configuration"}, runtime))
	}
	name, port, _ := strings.Cut(host, ":")
	for _, root := range filepath.SplitList(runtime.Config.Settings.Value(facts.RegistryConfigPath)) {
		for _, entry := range []string{name + "_" + port + "_", host, "_default"} { // containerd's order
			if dir := filepath.Join(root, entry); r.FS.Stat(dir).OK() {
				return append(endpoints, r.hostsTOML(dir, origin)...)
			}
		}
	}
	return append(endpoints, r.withTLS(origin, runtime))
}

// withTLS adds what the runtime is told about an endpoint's certificate under the endpoint's own name.
func (r reader) withTLS(target endpoint, runtime facts.Runtime) endpoint {
	address, err := url.Parse(target.url)
	if err != nil {
		return target
	}
	configured := runtime.Config.TLS[address.Host]
	target.cas = configured.CAFiles
	target.skipVerify = configured.SkipVerify
	if runtime.Kind == facts.CRIO {
		dir := filepath.Join(runtime.Config.Settings.Value(facts.RegistryConfigPath), address.Host)
		target.cas = r.FS.Glob(dir + "/*.crt")
	}
	return target
}

// isLocalRegistry reports whether containerd would accept plain HTTP and any certificate from a host.
func isLocalRegistry(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	addr, _ := netip.ParseAddr(name)
	return name == "localhost" || addr.IsLoopback()
}

func (r reader) hostsTOML(dir string, origin endpoint) []endpoint {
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
	// Mirrors are tried in the order of the file.
	tables, _ := doc.Get("host").(map[string]any)
	mirrors := slices.SortedFunc(maps.Keys(tables), func(a, b string) int { return doc.Line("host", a) - doc.Line("host", b) })
	var endpoints []endpoint
	for _, address := range mirrors {
		endpoints = append(endpoints, describe(address, "host", address))
	}
	if server, ok := doc.Get("server").(string); ok {
		origin.url = server
	}
	return append(endpoints, describe(origin.url))
}
