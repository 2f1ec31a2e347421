package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

const podResolvConf = "the pod's resolv.conf"

func (e *explainer) nameHops() []Hop {
	lookup := e.Lookup
	switch {
	case lookup == nil:
		return nil
	case len(lookup.Addresses) > 0:
		return []Hop{e.resolved()}
	case !lookup.Resolver.OK():
		hop := unknown(KindName, NotTried, "The pod's /etc/resolv.conf could not be read").
			with("the error", "%s", lookup.Resolver.Error).
			advise("Give the target as IP:PORT or svc/NAME.")
		return []Hop{hop}
	case len(lookup.Queries) == 0:
		hop := fail(KindName, Nameserver, "The pod has no nameserver").
			with(podResolvConf, "has no nameserver line").
			advise("It comes from the pod's dnsPolicy and dnsConfig, and the kubelet's clusterDNS and resolvConf.")
		return []Hop{hop}
	}
	return []Hop{e.unresolved()}
}

func (e *explainer) resolved() Hop {
	lookup := e.Lookup
	address := e.Address.Addr().String()
	if others := len(lookup.Addresses) - 1; others > 0 {
		address += fmt.Sprintf(" (and %d more, not tried)", others)
	}
	if len(lookup.Queries) == 0 {
		return pass(KindName, "%s is %s in the pod's /etc/hosts", lookup.Name, address)
	}
	last := lookup.Queries[len(lookup.Queries)-1]
	hop := pass(KindName, "%s is %s, says %s", last.Name, address, last.Server)
	if silent := slices.IndexFunc(lookup.Queries, isUnanswered); silent >= 0 {
		query := lookup.Queries[silent]
		return warn(KindName, Nameserver, "%s, but only after %s gave no answer", hop.Summary, query.Server).
			with(query.Server.String(), "%s", query.Detail).
			advise("To see why, run: %s", e.traceNameserver(query.Server))
	}
	return hop
}

func isUnanswered(query facts.LookupQuery) bool {
	return query.NoAnswer() && query.Result != facts.NoSuchHost
}

func (e *explainer) traceNameserver(server netip.Addr) string {
	const dnsPort = 53
	protocol := facts.UDP
	if e.Lookup.Resolver.UseTCP {
		protocol = facts.TCP
	}
	return traceCommand(e.Namespace, e.Pod, netip.AddrPortFrom(server, dnsPort).String(), protocol)
}

// unresolved goes by the worst answer, since the name that got it may be the one that exists.
func (e *explainer) unresolved() Hop {
	lookup := e.Lookup
	isDenied := func(name string) bool {
		return slices.ContainsFunc(lookup.Queries, func(q facts.LookupQuery) bool {
			return q.Name == name && q.Result == facts.NoSuchHost
		})
	}
	open := slices.DeleteFunc(slices.Clone(lookup.Queries), func(q facts.LookupQuery) bool { return isDenied(q.Name) })
	if len(open) == 0 {
		return e.noSuchName()
	}
	last := open[len(open)-1]
	var hop Hop
	switch {
	case last.Result == facts.NotProbed:
		hop = unknown(KindName, NotTried, "The nameserver %s was not asked", last.Server).
			advise("Give the target as IP:PORT.")
	case last.Result == facts.Unhealthy, len(open) < len(lookup.Queries) && e.answeredBefore(last.Server):
		hop = fail(KindName, Nameserver, "The nameserver %s answers, but cannot resolve %s", last.Server, last.Name).
			advise("If it is CoreDNS, the server that it forwards to may be down. To see its errors, run: " +
				"kubectl -n kube-system logs -l k8s-app=kube-dns")
	default:
		hop = fail(KindName, Nameserver, "The pod's nameserver %s does not answer", last.Server).
			advise("To see why, run: %s", e.traceNameserver(last.Server))
	}
	for _, query := range open {
		hop = hop.with(query.Server.String(), "%s: %s", query.Name, query.Detail)
	}
	if hint := e.namesakeHint(); hint != "" && len(open) < len(lookup.Queries) {
		hop.Advice = hint + " " + hop.Advice
	}
	return hop
}

func (e *explainer) answeredBefore(server netip.Addr) bool {
	return slices.ContainsFunc(e.Lookup.Queries, func(q facts.LookupQuery) bool {
		return q.Server == server && q.Result == facts.NoSuchHost
	})
}

func (e *explainer) noSuchName() Hop {
	lookup := e.Lookup
	hop := fail(KindName, NoSuchName, "The name %s does not resolve in the pod", lookup.Name)
	if server := lookup.Queries[0].Server; e.asksOtherNameserver(server) {
		return fail(KindName, Nameserver, "The pod asks %s for %s, but the cluster's DNS is at %s", server, lookup.Name, e.ClusterDNS[0]).
			with(server.String(), "%s: %s", lookup.Queries[0].Name, lookup.Queries[0].Detail).
			advise("A pod gets its nameserver from the kubelet's clusterDNS when it starts, or from its own dnsConfig. " +
				"Correct that, and recreate the pod.")
	}
	for _, query := range lookup.Queries {
		hop = hop.with(query.Server.String(), "%s: %s", query.Name, query.Detail)
	}
	const general = "Check its spelling. A Service of another namespace is NAME.NAMESPACE."
	return hop.advise("%s", cmp.Or(e.namesakeHint(), general))
}

// meantService returns the Service whose name the pod has looked up, in the form that the cluster's DNS knows. It may be nil.
func (e *explainer) meantService() *corev1.Service {
	for i := range e.Namesakes {
		service := &e.Namesakes[i]
		for _, searched := range e.Lookup.Resolver.Search {
			full := service.Name + "." + service.Namespace + "." + searched
			wasAsked := func(query facts.LookupQuery) bool { return strings.EqualFold(query.Name, full) }
			if isClusterDomain(searched) && slices.ContainsFunc(e.Lookup.Queries, wasAsked) {
				return service
			}
		}
	}
	return nil
}

func isClusterDomain(searched string) bool { return strings.HasPrefix(searched, "svc.") }

// asksOtherNameserver reports whether a server that is not the cluster's DNS has denied a name that this would know.
func (e *explainer) asksOtherNameserver(server netip.Addr) bool {
	service := e.meantService()
	hasAddress := service != nil && service.Spec.ClusterIP != "" && service.Spec.ClusterIP != corev1.ClusterIPNone
	return hasAddress && len(e.ClusterDNS) > 0 && !slices.Contains(e.ClusterDNS, server)
}

// namesakeHint says why a name does not lead to the Service that it resembles, if there is one.
func (e *explainer) namesakeHint() string {
	name, rest, _ := strings.Cut(strings.ToLower(e.Lookup.Name), ".")
	_, domain, _ := strings.Cut(rest, ".")
	meant := e.meantService()
	switch {
	case len(e.Namesakes) == 0, domain != "" && !strings.HasPrefix(domain, "svc"): // a name outside the cluster
		return ""
	case !slices.ContainsFunc(e.Lookup.Resolver.Search, isClusterDomain):
		return "There is such a Service, but the pod does not use the cluster's DNS. " +
			"Set its dnsPolicy to ClusterFirst or, with hostNetwork, to ClusterFirstWithHostNet."
	case meant != nil && meant.Spec.ClusterIP == corev1.ClusterIPNone:
		return "The Service is headless, so its name has an address only while a pod is ready."
	case meant != nil:
		return "The Service exists. Compare the kubelet's clusterDomain with the domain in CoreDNS's Corefile."
	}
	return fmt.Sprintf("There is a Service %s in the namespace %s. Use the name %[1]s.%[2]s.", name, e.Namesakes[0].Namespace)
}
