package checks

import (
	"cmp"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

const onlyNewImages = "No image that the node needs depends on it now, but new ones cannot be pulled."

func dnsResolver() Check {
	return Check{
		ID: checkid.DNSResolver, Title: "The machine can look up its registries", run: judgeResolver,
		Means: `The runtime resolves names through /etc/resolv.conf. With no nameserver there, Go tries localhost and reports
			"lookup ... on [::1]:53", which is not an IPv6 fault. It fails only if a needed image is missing.`,
		Proof:  `Each nameserver is asked directly for each registry, mirror or proxy that /etc/hosts does not list.`,
		ByHand: `Name your network's nameserver, through systemd-resolved or NetworkManager if one of them writes the file.`,
	}
}

// unresolved reports whether an endpoint fails at its name.
func (v *view) unresolved(endpoint facts.Endpoint) bool {
	if endpoint.Lookup == "" || endpoint.OK() {
		return false
	}
	resolver := v.Node.Resolver
	answered := slices.ContainsFunc(resolver.Answers, func(a facts.DNSAnswer) bool { return a.Name == endpoint.Lookup && !a.Failed() })
	return endpoint.Result == facts.NoSuchHost || !answered && (endpoint.Result == facts.Silent || len(resolver.Nameservers) == 0 && !endpoint.Failed())
}

// neededFrom is the evidence of a missing image that must come from a registry.
func (v *view) neededFrom(host string) []finding.Evidence {
	for _, image := range v.mustPull() {
		if image.Registry == host && image.Sibling == "" { // else correcting its name is enough
			return []finding.Evidence{{Source: image.Name, Detail: "is not on the node, so it must be pulled"}}
		}
	}
	return nil
}

func setNameserver() remedy.Remedy {
	return remedy.Repair("Set the machine's nameserver", remedy.SetNameserver{}).Needing("--nameserver IP")
}

func judgeResolver(v *view) []finding.Finding {
	resolver := v.Node.Resolver
	if resolver.State == facts.Denied {
		return one(unread(resolver.Path, resolver.Outcome))
	} else if !v.Live() && !resolver.Exists() {
		return one(skip(resolver.Path, "The file is not below the root"))
	}
	var names, hosts []string
	var needed []finding.Evidence
	for _, registry := range v.Node.Registries {
		if i := slices.IndexFunc(registry.Endpoints, v.unresolved); i >= 0 && v.blocked(registry) {
			names, hosts, needed = append(names, registry.Endpoints[i].Lookup), append(hosts, registry.Host), append(needed, v.neededFrom(registry.Host)...)
		}
	}
	f := failIf(needed != nil, resolver.Path, "%s names no nameserver", resolver.Path).Concerning(hosts...).
		Advise("%s", pick(needed == nil, onlyNewImages, "Name a nameserver of your network that works."))
	if len(resolver.Nameservers) == 0 && (len(names) > 0 || !v.Live()) {
		return one(f.With(noNameserver(resolver.ResolvConf)...).See("lookups", "go to localhost instead, hence \"on [::1]:53\"; IPv6 is not at fault").With(needed...).Mend(setNameserver()))
	}
	var dead []string
	for _, answer := range resolver.Answers {
		i := slices.IndexFunc(resolver.Nameservers, func(s facts.Setting) bool { return s.Value == answer.Target })
		if i >= 0 && (answer.Failed() && slices.Contains(names, answer.Name) || answer.NoAnswer() && answer.Result != facts.NoSuchHost) {
			f = f.At(resolver.Nameservers[i], "nameserver %s, asked for %s: %s", answer.Target, answer.Name, answer.Detail)
			dead = append(dead, pick(answer.Result == facts.NoSuchHost, "", answer.Target))
		}
	}
	answered := only(resolver.Answers, func(a facts.DNSAnswer) bool { return a.OK() })
	switch dead = distinct(dead); {
	case len(names) > 0:
		f.Summary = pick(len(dead) == 0, "No nameserver knows ", "No nameserver answers for ") + list(distinct(names))
		if resolver.Owner == "systemd-resolved" && len(resolver.Upstream.Nameservers) == 0 {
			f = f.See("systemd-resolved", "has no server to ask")
		}
		return one(f.With(needed...).Because(finding.Any(checkid.NetworkRoute)).Mend(setNameserver()))
	case len(dead) > 0:
		f.Summary = "Nameserver " + list(dead) + " does not answer"
		return one(f.Advise("Lookups work, but may wait for it first. Remove it."))
	case len(answered) == 0:
		return one(skip(resolver.Path, "No name had to be looked up, or lookups are switched off"))
	}
	return one(pass(resolver.Path, "Nameserver %s says that %s is %s", answered[0].Target, answered[0].Name, answered[0].Detail))
}

func noNameserver(file facts.ResolvConf) []finding.Evidence {
	if !file.OK() {
		return []finding.Evidence{problem(file.File)}
	}
	f := finding.Finding{}.See(file.Path, "has no valid nameserver line")
	for _, line := range file.Malformed {
		f = f.At(line, "%q is not a plain address", line.Value)
	}
	return f.Evidence
}

func registryReachable() Check {
	return Check{
		ID: checkid.RegistryReachable, Title: "The registries that the node uses answer", needs: live, run: judgeRegistries,
		Means: `The runtime pulls with its own proxy settings, mirrors and trusted CAs, not with the shell's. An unknown CA
			usually means a device that intercepts TLS. It fails only if a needed image is missing.`,
		Proof:  `TCP, TLS and a request for /v2/ to each mirror and registry, in the runtime's order and through its proxy.`,
		ByHand: `Give the runtime's unit HTTPS_PROXY, install your organisation's CA and restart the runtime, or open the way.`,
	}
}

func judgeRegistries(v *view) []finding.Finding {
	var findings []finding.Finding
	for _, registry := range v.Node.Registries {
		working := slices.IndexFunc(registry.Endpoints, func(e facts.Endpoint) bool { return e.OK() })
		switch {
		case working >= 0:
			findings = append(findings, pass(registry.Host, "%s answers at %s", registry.Host, registry.Endpoints[working].Target))
		case !v.blocked(registry):
			findings = append(findings, skip(registry.Host, "%s was not tried", registry.Host))
		case len(only(registry.Endpoints, v.unresolved)) == len(registry.Endpoints):
			findings = append(findings, skip(registry.Host, "%s was not tried, since its name does not resolve", registry.Host))
		default:
			findings = append(findings, v.blockedRegistry(registry))
		}
	}
	return orElse(findings, skip("", "No registry is known"))
}

func (v *view) blockedRegistry(registry facts.Registry) finding.Finding {
	needed, runtime := v.neededFrom(registry.Host), v.Node.Runtime
	f := failIf(needed != nil, registry.Host, "The registry %s cannot be reached", registry.Host).Advise("Open the way to it, or configure a mirror.")
	for _, endpoint := range registry.Endpoints {
		f = f.See(endpoint.Target, "%s%s", endpoint.Detail, pick(endpoint.Source == "", "", " (from "+endpoint.Source+")"))
		if entry, listed := v.Node.Resolver.Hosts.Value.Get(hostOf(endpoint.Target)); listed {
			f = f.At(entry, "%s is %s", entry.Name, entry.Value)
		}
		switch {
		case endpoint.Result == facts.UnknownCA && endpoint.Peer != nil:
			f.Summary = "The certificate shown for " + registry.Host + " is from a CA that this machine does not trust"
			f = f.See(endpoint.Target, "its certificate is issued by %q", endpoint.Peer.Issuer).
				Advise("If that is your organisation's CA, get it from them, add it to the system's CAs and restart %s.", v.runtimeName())
		case endpoint.Proxy != "":
			f.Summary = v.runtimeName() + " cannot reach " + registry.Host + " through its proxy"
			f = f.See(runtime.Proxy.Value.Source, "sets the proxy %s", endpoint.Proxy).Advise("Correct the proxy, or add the registry to NO_PROXY.")
		case runtime.ShellProxy.Set() && !runtime.Proxy.Value.Set():
			f = f.See(runtime.ShellProxy.Source, "has the proxy %s, but %s has none", cmp.Or(runtime.ShellProxy.HTTPS, runtime.ShellProxy.HTTP), v.runtimeName()).
				Advise("The daemon does the pulling. Set HTTPS_PROXY and NO_PROXY in a drop-in of its unit.")
		}
	}
	if needed == nil {
		return f.Advise("%s %s", onlyNewImages, f.Advice)
	}
	return f.With(needed...).Because(finding.Any(checkid.NetworkRoute, checkid.HostClock), finding.About(registry.Host, checkid.DNSResolver))
}
