package checks

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
	"kdoctor/internal/stuck"
)

func runtimeProxy() Check {
	return Check{
		ID: checkid.RuntimeProxy, Title: "The runtime's proxy leaves the cluster's own addresses alone", run: judgeRuntimeProxy,
		Means:  `CNI plugins inherit the runtime's environment. Unless NO_PROXY covers the Service and pod ranges and the API server, their calls go to the proxy.`,
		Proof:  `The environment of the running daemon, matched by Go's own rules for NO_PROXY.`,
		ByHand: `Add the ranges to NO_PROXY in a drop-in of the runtime's unit, then run systemctl daemon-reload and restart it.`,
	}
}

// unexempted lists the cluster's own ranges and names that a proxy setting would send to the proxy.
func (v *view) unexempted(proxy facts.Proxy, more ...string) []string {
	wanted := append(commas(cmp.Or(v.serviceRange().Value, defaultServiceRange)+","+v.podRange().Value), more...)
	if k := v.Node.Kubeconfig(facts.KubeletUser); k != nil && k.OK() {
		wanted = append(wanted, hostOf(k.Server.Value))
	}
	via := (&httpproxy.Config{HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}).ProxyFunc()
	return only(distinct(wanted), func(entry string) bool {
		host := strings.Replace(entry, ".svc", "webhook.default.svc", 1)
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			host = netip.AddrPortFrom(prefix.Addr().Next(), 443).String()
		} else if address, err := netip.ParseAddr(entry); err == nil {
			host = netip.AddrPortFrom(address, 443).String()
		}
		chosen, _ := via(&url.URL{Scheme: "https", Host: host})
		return chosen != nil
	})
}

func judgeRuntimeProxy(v *view) []finding.Finding {
	proxy := v.Node.Runtime.Proxy.Value
	missing := v.unexempted(proxy)
	switch {
	case !proxy.Set():
		return one(pass("", "%s uses no proxy", v.runtimeName()))
	case len(missing) == 0:
		return one(pass(proxy.HTTPS, "%s uses the proxy %s, but not inside the cluster", v.runtimeName(), cmp.Or(proxy.HTTPS, proxy.HTTP)))
	}
	broken := slices.ContainsFunc(v.cases, func(c stuck.Case) bool {
		return c.Reason == stuck.Sandbox && slices.Contains(c.Nodes, v.Node.Name) && mentionsAny(said(c), "https://", "proxyconnect")
	})
	return one(failIf(broken, "NO_PROXY", "%s sends traffic for the cluster's own addresses to a proxy", v.runtimeName()).
		See(proxy.Source, "HTTPS_PROXY=%s NO_PROXY=%s", proxy.HTTPS, proxy.NoProxy).Advise("Add %s to its NO_PROXY.", strings.Join(missing, ",")).
		Mend(remedy.Repair("Exempt the cluster's addresses from the runtime's proxy", remedy.ExtendNoProxy{Entries: missing})))
}

func manifestProxy() Check {
	return Check{
		ID: checkid.ManifestProxy, Title: "The API server reaches the cluster without a proxy", needs: controlPlane, run: judgeManifestProxy,
		Means:  `kubeadm copies the shell's proxy variables into the manifests. Webhooks, metrics and kubectl logs then go to the proxy, unless NO_PROXY covers them.`,
		Proof:  `The API server's environment in its manifest, against the Service and pod ranges, the nodes and .svc.`,
		ByHand: `Extend NO_PROXY in kube-apiserver.yaml, or remove the variables.`,
	}
}

func judgeManifestProxy(v *view) []finding.Finding {
	manifest := v.Node.Manifest(facts.APIServer)
	if manifest == nil {
		return one(skip("", "The API server's manifest could not be used"))
	}
	wanted := []string{".svc"}
	for i := range v.Cluster.Nodes.Value { // it dials every kubelet
		if address := facts.InternalIP(&v.Cluster.Nodes.Value[i]); address.IsValid() && manifest.Proxy.Set() {
			wanted = append(wanted, address.String())
		}
	}
	if missing := v.unexempted(manifest.Proxy, wanted...); len(missing) > 0 {
		const shown = 12
		entries := strings.Join(missing[:min(shown, len(missing))], ",") + pick(len(missing) > shown, " and the other nodes' addresses, or their range,", "")
		return one(warn(manifest.Path, "The API server sends traffic for the cluster's own addresses to a proxy").
			See(manifest.Path, "HTTPS_PROXY=%s NO_PROXY=%s", manifest.Proxy.HTTPS, manifest.Proxy.NoProxy).
			Advise("Webhooks and kubectl logs will fail. Add %s to NO_PROXY in the manifest.", entries))
	}
	return nil
}
