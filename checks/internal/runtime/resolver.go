package runtime

import (
	"cmp"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

const onlyNewImages = "No image that the node needs depends on it now, but new ones cannot be pulled."

func DnsResolver() check.Check {
	return check.Check{
		ID: checkid.DNSResolver, Title: "The machine can look up its registries", Run: judgeResolver,
		Description: `The runtime resolves names through /etc/resolv.conf. With no nameserver there, Go tries localhost and reports
			"lookup ... on [::1]:53", which is not an IPv6 fault. It fails only if a needed image is missing.`,
		Method:    `Each nameserver is asked directly for each registry, mirror or proxy that /etc/hosts does not list.`,
		ManualFix: `Name your network's nameserver, through systemd-resolved or NetworkManager if one of them writes the file.`,
	}
}

// unresolved reports whether an endpoint fails at its name.
func unresolved(v *check.View, endpoint facts.Endpoint) bool {
	if endpoint.Lookup == "" || endpoint.OK() {
		return false
	}
	resolver := v.Node.Resolver
	answered := slices.ContainsFunc(resolver.Answers, func(a facts.DNSAnswer) bool { return a.Name == endpoint.Lookup && !a.Failed() })
	return endpoint.Result == facts.NoSuchHost || !answered && (endpoint.Result == facts.Timeout || len(resolver.Nameservers) == 0 && !endpoint.Failed())
}

// neededFrom is the evidence of a missing image that must come from a registry.
func neededFrom(v *check.View, host string) []finding.Evidence {
	for _, image := range mustPull(v) {
		if image.Registry == host && image.Sibling == "" { // else correcting its name is enough
			return []finding.Evidence{{Source: image.Name, Detail: "is not on the node, so it must be pulled"}}
		}
	}
	return nil
}

func judgeResolver(v *check.View) []finding.Finding {
	resolver := v.Node.Resolver
	if resolver.State == facts.Denied {
		return check.Single(check.UnknownFile(resolver.Path, resolver.Outcome))
	} else if !v.Live() && !resolver.Exists() {
		return check.Single(check.Skip(resolver.Path, "The file is not below the root"))
	}
	var names, hosts []string
	var needed []finding.Evidence
	for _, registry := range v.Node.Registries {
		if i := slices.IndexFunc(registry.Endpoints, func(endpoint facts.Endpoint) bool { return unresolved(v, endpoint) }); i >= 0 && blocked(v, registry) {
			names, hosts, needed = append(names, registry.Endpoints[i].Lookup), append(hosts, registry.Host), append(needed, neededFrom(v, registry.Host)...)
		}
	}
	f := check.FailIf(needed != nil, resolver.Path, "%s names no nameserver", resolver.Path).WithAliases(hosts...).
		Advise("%s", check.Pick(needed == nil, onlyNewImages, "Name a nameserver of your network that works."))
	if len(resolver.Nameservers) == 0 && (len(names) > 0 || !v.Live()) {
		return check.Single(f.WithEvidence(check.NoNameserver(resolver.ResolvConf)...).Evidencef("lookups", "go to localhost instead, hence \"on [::1]:53\"; IPv6 is not at fault").WithEvidence(needed...).WithFix(check.SetNameserver()))
	}
	var dead []string
	for _, answer := range resolver.Answers {
		i := slices.IndexFunc(resolver.Nameservers, func(s facts.Setting) bool { return s.Value == answer.Target })
		if i >= 0 && (answer.Failed() && slices.Contains(names, answer.Name) || answer.NoAnswer() && answer.Result != facts.NoSuchHost) {
			f = f.SettingEvidencef(resolver.Nameservers[i], "nameserver %s, asked for %s: %s", answer.Target, answer.Name, answer.Detail)
			dead = append(dead, check.Pick(answer.Result == facts.NoSuchHost, "", answer.Target))
		}
	}
	answered := check.Filter(resolver.Answers, func(a facts.DNSAnswer) bool { return a.OK() })
	switch dead = check.Distinct(dead); {
	case len(names) > 0:
		f.Summary = check.Pick(len(dead) == 0, "No nameserver knows ", "No nameserver answers for ") + check.JoinNames(check.Distinct(names))
		if resolver.Owner == "systemd-resolved" && len(resolver.Upstream.Nameservers) == 0 {
			f = f.Evidencef("systemd-resolved", "has no server to ask")
		}
		return check.Single(f.WithEvidence(needed...).Because(finding.Any(checkid.NetworkRoute)).WithFix(check.SetNameserver()))
	case len(dead) > 0:
		f.Summary = "Nameserver " + check.JoinNames(dead) + " does not answer"
		return check.Single(f.Advise("Lookups work, but may wait for it first. Remove it."))
	case len(answered) == 0:
		return check.Single(check.Skip(resolver.Path, "No name had to be looked up, or lookups are switched off"))
	}
	return check.Single(check.Pass(resolver.Path, "Nameserver %s says that %s is %s", answered[0].Target, answered[0].Name, answered[0].Detail))
}

func RegistryReachable() check.Check {
	return check.Check{
		ID: checkid.RegistryReachable, Title: "The registries that the node uses answer", Needs: check.NeedsLive, Run: judgeRegistries,
		Description: `The runtime pulls with its own proxy settings, mirrors and trusted CAs, not with the shell's. An unknown CA
			usually means a device that intercepts TLS. It fails only if a needed image is missing.`,
		Method:    `TCP, TLS and a request for /v2/ to each mirror and registry, in the runtime's order and through its proxy.`,
		ManualFix: `Give the runtime's unit HTTPS_PROXY, install your organisation's CA and restart the runtime, or open the way.`,
	}
}

func judgeRegistries(v *check.View) []finding.Finding {
	var findings []finding.Finding
	for _, registry := range v.Node.Registries {
		working := slices.IndexFunc(registry.Endpoints, func(e facts.Endpoint) bool { return e.OK() })
		switch {
		case working >= 0:
			findings = append(findings, check.Pass(registry.Host, "%s answers at %s", registry.Host, registry.Endpoints[working].Target))
		case !blocked(v, registry):
			findings = append(findings, check.Skip(registry.Host, "%s was not tried", registry.Host))
		case len(check.Filter(registry.Endpoints, func(endpoint facts.Endpoint) bool { return unresolved(v, endpoint) })) == len(registry.Endpoints):
			findings = append(findings, check.Skip(registry.Host, "%s was not tried, since its name does not resolve", registry.Host))
		default:
			findings = append(findings, blockedRegistry(v, registry))
		}
	}
	return check.OrDefault(findings, check.Skip("", "No registry is known"))
}

func blockedRegistry(v *check.View, registry facts.Registry) finding.Finding {
	needed, runtime := neededFrom(v, registry.Host), v.Node.Runtime
	f := check.FailIf(needed != nil, registry.Host, "The registry %s cannot be reached", registry.Host).Advise("Open the way to it, or configure a mirror.")
	for _, endpoint := range registry.Endpoints {
		f = f.Evidencef(endpoint.Target, "%s%s", endpoint.Detail, check.Pick(endpoint.Source == "", "", " (from "+endpoint.Source+")"))
		if entry, listed := v.Node.Resolver.Hosts.Value.Get(check.HostOf(endpoint.Target)); listed {
			f = f.SettingEvidencef(entry, "%s is %s", entry.Name, entry.Value)
		}
		switch {
		case endpoint.Result == facts.UnknownCA && endpoint.Peer != nil:
			f.Summary = "The certificate shown for " + registry.Host + " is from a CA that this machine does not trust"
			f = f.Evidencef(endpoint.Target, "its certificate is issued by %q", endpoint.Peer.Issuer).
				Advise("If that is your organisation's CA, get it from them, add it to the system's CAs and restart %s.", v.RuntimeName())
		case endpoint.Proxy != "":
			f.Summary = v.RuntimeName() + " cannot reach " + registry.Host + " through its proxy"
			f = f.Evidencef(runtime.Proxy.Value.Source, "sets the proxy %s", endpoint.Proxy).Advise("Correct the proxy, or add the registry to NO_PROXY.")
		case runtime.ShellProxy.Set() && !runtime.Proxy.Value.Set():
			f = f.Evidencef(runtime.ShellProxy.Source, "has the proxy %s, but %s has none", cmp.Or(runtime.ShellProxy.HTTPS, runtime.ShellProxy.HTTP), v.RuntimeName()).
				Advise("The daemon does the pulling. Set HTTPS_PROXY and NO_PROXY in a drop-in of its unit.")
		}
	}
	if needed == nil {
		return f.Advise("%s %s", onlyNewImages, f.Advice)
	}
	return f.WithEvidence(needed...).Because(finding.Any(checkid.NetworkRoute, checkid.HostClock), finding.About(registry.Host, checkid.DNSResolver))
}
