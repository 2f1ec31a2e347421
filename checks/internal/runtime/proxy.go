package runtime

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

const (
	subjectNoProxy = "NO_PROXY"

	// serviceSuffix is the NO_PROXY entry that covers the DNS names of Services.
	serviceSuffix = ".svc"
)

// Proxy checks that the runtime's NO_PROXY covers the cluster's own addresses.
func Proxy() check.Check {
	return check.Check{
		ID:    checkid.RuntimeProxy,
		Title: "The runtime's NO_PROXY covers the cluster's own addresses",
		Description: `CNI plugins inherit the runtime's environment. Unless NO_PROXY covers the service CIDR, the
			pod CIDR and the API server, their calls go to the proxy.`,
		Method: `Reads the environment of the running daemon, and matches it by Go's own rules for NO_PROXY.`,
		ManualFix: `Add the CIDRs to NO_PROXY in a drop-in of the runtime's unit, then run systemctl daemon-reload
			and restart it.`,
		Reads: input.Runtime | input.Cluster,
		Run:   checkRuntimeProxy,
	}
}

func checkRuntimeProxy(v *check.View) []finding.Finding {
	name := v.RuntimeName()
	proxy := v.Node.Runtime.Proxy.Value
	if !proxy.Set() {
		return check.Single(withoutProxy(v))
	}
	missing := missingFromNoProxy(v, proxy)
	if len(missing) == 0 {
		f := check.Pass(proxy.HTTPS,
			"%s uses the proxy %s, but not inside the cluster", name, cmp.Or(proxy.HTTPS, proxy.HTTP))
		return check.Single(f)
	}

	// Not every CNI plugin calls the API server, so this fails only if a pod sandbox failed on such a request.
	// Until then, the proxy may well be the way to these addresses.
	broken := v.SandboxErrorMentions("proxyconnect") || slices.ContainsFunc(missing, func(entry string) bool {
		host := (&url.URL{Host: sampleHost(entry)}).Hostname()
		return v.SandboxErrorMentions("https://"+host+":", "https://"+host+"/", "https://["+host+"]")
	})
	fix := remedy.Repair("Add the cluster's addresses to the runtime's NO_PROXY",
		remedy.ExtendNoProxy{Entries: missing})
	f := check.FailIf(broken, subjectNoProxy, "%s sends traffic for the cluster's own addresses to a proxy", name).
		Evidencef(proxy.Source, "HTTPS_PROXY=%s NO_PROXY=%s", proxy.HTTPS, proxy.NoProxy).
		Advise("Add %s to its NO_PROXY.", strings.Join(missing, ",")).
		WithFix(fix.OptInIf(!broken))
	return check.Single(f)
}

// withoutProxy is the finding about a runtime for which no proxy was found.
func withoutProxy(v *check.View) finding.Finding {
	runtime := v.Node.Runtime
	switch {
	case runtime.Kind == "":
		return check.Skip("", "The runtime at %s has no known systemd unit", runtime.Socket)
	case runtime.Proxy.Unread():
		return check.UnknownFile("the runtime's environment", runtime.Proxy.Outcome)
	case !v.Live():
		return check.Pass("", "No file under --root gives %s a proxy", runtime.Kind)
	case runtime.Program.Path == "" && !runtime.CRI.Exists():
		return check.Skip("", "%s is not installed", runtime.Kind)
	}
	return check.Pass("", "%s uses no proxy", runtime.Kind)
}

// ManifestProxy checks that the API server's NO_PROXY covers Services, pods and nodes.
func ManifestProxy() check.Check {
	return check.Check{
		ID:    checkid.ManifestProxy,
		Title: "The API server reaches the cluster without a proxy",
		Description: `kubeadm copies the shell's proxy variables into the manifests. Webhooks, metrics and kubectl
			logs then go to the proxy, unless NO_PROXY covers them.`,
		Method: `Compares the environment in the API server's manifest with the service CIDR, the pod CIDR, the
			nodes and .svc.`,
		ManualFix: `Extend NO_PROXY in kube-apiserver.yaml, or remove the variables.`,
		Needs:     check.NeedsControlPlane,
		Reads:     input.Cluster | input.Services,
		Breaks:    []capability.Kind{capability.KubeletClient},
		Run:       checkManifestProxy,
	}
}

func checkManifestProxy(v *check.View) []finding.Finding {
	manifest := v.Node.Manifest(facts.APIServer)
	if manifest == nil {
		f := check.Skip("", "The API server's manifest is missing or could not be loaded")
		return check.OrDefault(v.UnknownIfPKIDenied(), f)
	}
	proxy := manifest.Proxy
	if !proxy.Set() {
		return check.Single(check.Pass("", "%s sets no proxy", manifest.Path))
	}

	// The API server also connects to webhooks by name, and to every kubelet.
	destinations := []string{serviceSuffix}
	for i := range v.Cluster.Nodes.Value {
		if address := facts.InternalIP(&v.Cluster.Nodes.Value[i]); address.IsValid() {
			destinations = append(destinations, address.String())
		}
	}
	missing := missingFromNoProxy(v, proxy, destinations...)
	if len(missing) == 0 {
		if f, found := v.Unanswered(input.Nodes); found {
			return check.Single(f)
		}
		return check.Single(check.Pass("", "The API server needs no proxy for the cluster's CIDRs, %s",
			check.JoinNames(destinations)))
	}

	const maxShown = 12
	entries := strings.Join(missing, ",")
	if len(missing) > maxShown {
		entries = strings.Join(missing[:maxShown], ",") + " and the other nodes' addresses, or their CIDR,"
	}
	losesKubelet := slices.ContainsFunc(v.Cluster.Nodes.Value, func(node corev1.Node) bool {
		return v.KubeletProbe(node.Name).NoAnswer() && slices.Contains(missing, facts.InternalIP(&node).String())
	})
	f := check.FailIf(losesKubelet, manifest.Path, "The API server sends traffic for the cluster's own addresses to a proxy").
		Evidencef(manifest.Path, "HTTPS_PROXY=%s NO_PROXY=%s", proxy.HTTPS, proxy.NoProxy).
		Advise("Webhooks and kubectl logs will fail. Add %s to NO_PROXY in the manifest.", entries)
	return check.Single(f)
}

// missingFromNoProxy lists those of the service CIDR, the pod CIDR, the extra entries and the
// API server for which an HTTPS request would go to the proxy.
func missingFromNoProxy(v *check.View, proxy facts.Proxy, extra ...string) []string {
	serviceCIDR := cmp.Or(v.ServiceCIDR().Value, check.DefaultServiceCIDR)
	entries := slices.Concat(check.SplitList(serviceCIDR), check.SplitList(v.PodCIDR().Value), extra)
	if kubeconfig := v.Node.Kubeconfig(facts.KubeletName); kubeconfig != nil && kubeconfig.OK() {
		entries = append(entries, check.HostOf(kubeconfig.Server.Value))
	}

	return check.Filter(check.Distinct(entries), func(entry string) bool { return check.GoesToProxy(proxy, sampleHost(entry)) })
}

// sampleHost returns a host that a NO_PROXY entry is meant to cover. For a CIDR it is the first address.
func sampleHost(entry string) string {
	const httpsPort = 443
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return netip.AddrPortFrom(prefix.Addr().Next(), httpsPort).String()
	}
	if address, err := netip.ParseAddr(entry); err == nil {
		return netip.AddrPortFrom(address, httpsPort).String()
	}
	return strings.Replace(entry, serviceSuffix, "webhook.default.svc", 1)
}
