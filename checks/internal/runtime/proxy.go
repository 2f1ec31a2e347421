package runtime

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/pods"
)

func RuntimeProxy() check.Check {
	return check.Check{
		ID: checkid.RuntimeProxy, Title: "The runtime's proxy leaves the cluster's own addresses alone", Run: judgeRuntimeProxy,
		Description: `CNI plugins inherit the runtime's environment. Unless NO_PROXY covers the Service and pod ranges and the API server, their calls go to the proxy.`,
		Method:      `The environment of the running daemon, matched by Go's own rules for NO_PROXY.`,
		ManualFix:   `Add the ranges to NO_PROXY in a drop-in of the runtime's unit, then run systemctl daemon-reload and restart it.`,
	}
}

// unexempted lists the cluster's own ranges and names that a proxy setting would send to the proxy.
func unexempted(v *check.View, proxy facts.Proxy, more ...string) []string {
	wanted := append(check.SplitList(cmp.Or(v.ServiceCIDR().Value, check.DefaultServiceCIDR)+","+v.PodCIDR().Value), more...)
	if k := v.Node.Kubeconfig(facts.KubeletName); k != nil && k.OK() {
		wanted = append(wanted, check.HostOf(k.Server.Value))
	}
	via := (&httpproxy.Config{HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}).ProxyFunc()
	return check.Filter(check.Distinct(wanted), func(entry string) bool {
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

func judgeRuntimeProxy(v *check.View) []finding.Finding {
	proxy := v.Node.Runtime.Proxy.Value
	missing := unexempted(v, proxy)
	switch {
	case !proxy.Set():
		return check.Single(check.Pass("", "%s uses no proxy", v.RuntimeName()))
	case len(missing) == 0:
		return check.Single(check.Pass(proxy.HTTPS, "%s uses the proxy %s, but not inside the cluster", v.RuntimeName(), cmp.Or(proxy.HTTPS, proxy.HTTP)))
	}
	broken := slices.ContainsFunc(v.Diagnoses, func(c pods.Diagnosis) bool {
		return c.Reason == pods.Sandbox && slices.Contains(c.Nodes, v.Node.Name) && check.MentionsAny(check.DiagnosisMessage(c), "https://", "proxyconnect")
	})
	return check.Single(check.FailIf(broken, "NO_PROXY", "%s sends traffic for the cluster's own addresses to a proxy", v.RuntimeName()).
		Evidencef(proxy.Source, "HTTPS_PROXY=%s NO_PROXY=%s", proxy.HTTPS, proxy.NoProxy).Advise("Add %s to its NO_PROXY.", strings.Join(missing, ",")).
		WithFix(remedy.Repair("Exempt the cluster's addresses from the runtime's proxy", remedy.ExtendNoProxy{Entries: missing})))
}

func ManifestProxy() check.Check {
	return check.Check{
		ID: checkid.ManifestProxy, Title: "The API server reaches the cluster without a proxy", Needs: check.NeedsControlPlane, Run: judgeManifestProxy,
		Description: `kubeadm copies the shell's proxy variables into the manifests. Webhooks, metrics and kubectl logs then go to the proxy, unless NO_PROXY covers them.`,
		Method:      `The API server's environment in its manifest, against the Service and pod ranges, the nodes and .svc.`,
		ManualFix:   `Extend NO_PROXY in kube-apiserver.yaml, or remove the variables.`,
	}
}

func judgeManifestProxy(v *check.View) []finding.Finding {
	manifest := v.Node.Manifest(facts.APIServer)
	if manifest == nil {
		return check.Single(check.Skip("", "The API server's manifest could not be used"))
	}
	wanted := []string{".svc"}
	for i := range v.Cluster.Nodes.Value { // it dials every kubelet
		if address := facts.InternalIP(&v.Cluster.Nodes.Value[i]); address.IsValid() && manifest.Proxy.Set() {
			wanted = append(wanted, address.String())
		}
	}
	if missing := unexempted(v, manifest.Proxy, wanted...); len(missing) > 0 {
		const shown = 12
		entries := strings.Join(missing[:min(shown, len(missing))], ",") + check.Pick(len(missing) > shown, " and the other nodes' addresses, or their range,", "")
		return check.Single(check.Warn(manifest.Path, "The API server sends traffic for the cluster's own addresses to a proxy").
			Evidencef(manifest.Path, "HTTPS_PROXY=%s NO_PROXY=%s", manifest.Proxy.HTTPS, manifest.Proxy.NoProxy).
			Advise("Webhooks and kubectl logs will fail. Add %s to NO_PROXY in the manifest.", entries))
	}
	return nil
}
