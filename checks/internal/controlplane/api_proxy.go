package controlplane

import (
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const apiProxyID checkid.ID = "api.proxy"

// APIProxy finds a component that sends its requests for the API server to a proxy, and fails there.
func APIProxy() check.Check {
	return check.Check{
		ID:        apiProxyID,
		Title:     "No proxy keeps a component from the API server",
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.Runtime | input.Health | input.KubeletLog | input.Logins | input.Cluster,
		PassNeeds: input.Manifests | input.Kubeconfigs,
		Breaks:    []capability.Kind{capability.APIAccess},
		Run:       checkAPIProxy,
		Description: `The kubelet gets HTTPS_PROXY from its unit or from systemd itself, and kubeadm copies it from the shell
			into the manifests. Unless NO_PROXY covers the API server, they log "proxyconnect tcp", or whatever the proxy
			answers, while kubectl works.`,
		Method: `The environment of the kubelet's process and of each manifest is matched against the server in its
			kubeconfig, by Go's own rules. That fails only if the component's requests fail.`,
		ManualFix: `Add the API server's address to NO_PROXY in the place that sets the proxy.`,
	}
}

func checkAPIProxy(v *check.View) []finding.Finding {
	var findings []finding.Finding
	var direct []string
	for _, client := range []string{facts.KubeletName, facts.ControllerManager, facts.Scheduler} {
		k := v.Node.Kubeconfig(client)
		proxy, known := proxyOf(v, client)
		switch {
		case k == nil || !k.OK() || !known:
		case check.GoesToProxy(proxy, check.ParseURL(k.Server.Value).Host):
			findings = append(findings, throughProxy(v, *k, proxy))
		default:
			direct = append(direct, check.DisplayName(client))
		}
	}
	if len(direct) == 0 {
		return check.OrDefault(findings, check.Skip("", "No component's environment and kubeconfig are known"))
	}
	return check.OrDefault(findings, check.Pass("", "No proxy variable applies to the API requests of %s", check.JoinNames(direct)))
}

func proxyOf(v *check.View, client string) (proxy facts.Proxy, known bool) {
	if manifest := v.Node.Manifest(client); manifest != nil {
		proxy = manifest.Proxy
		proxy.Source = manifest.Path
		return proxy, true
	}
	return v.Node.Kubelet.Proxy.Value, client == facts.KubeletName && v.Node.Kubelet.Proxy.OK()
}

func throughProxy(v *check.View, k facts.Kubeconfig, proxy facts.Proxy) finding.Finding {
	name := check.CapitalizedName(k.Client)
	// A proxy's refusal is quoted as it came, such as "Forbidden" or "Service Unavailable", so any failed request counts.
	failed := check.FindLogLine(logOf(v, k.Client), v.Taken.Add(-recentLog), `"`+strings.ToLower(k.Server.Value)+"/")
	if failed.Text == "" {
		failed = v.FatalLogLineOf(k.Client)
	}
	// The proxy may be the only way there. Then only its own errors tell it from a server that is down.
	isProxysFault := check.MentionsAny(failed.Text, "proxyconnect", "socks connect") || k.Probe.OK()
	recovered := Leads(v, k.Client) || k.Client == facts.KubeletName && !v.RecentByNodeClock(ongoingAPIError, failed.Time)
	if !strings.Contains(failed.Text, k.Server.Value) || !isProxysFault || recovered {
		return check.Pass(k.Client, "%s sends its API requests to the proxy %s, and logs no failure there", name, proxy.HTTPS)
	}

	host := check.HostOf(k.Server.Value)
	f := check.Fail(k.Client, "%s sends its API requests to the proxy %s, where they fail", name, proxy.HTTPS).
		Evidencef(proxy.Source, "HTTPS_PROXY=%s NO_PROXY=%s", proxy.HTTPS, proxy.NoProxy).
		WithEvidence(check.LogEvidence("its log", failed)...).
		StartingIf(apiServerStartedWithin(v, grace.APIServerListen) && !check.MentionsAny(failed.Text, "proxyconnect"))
	switch {
	case k.Client != facts.KubeletName:
		return f.Advise("Add %s to NO_PROXY in that manifest, or remove the variables.", host)
	case strings.HasPrefix(proxy.Source, "/proc/"):
		return f.Evidencef("kubelet.service", "does not set that now").
			Advise("See `systemctl show-environment`, and DefaultEnvironment in /etc/systemd/system.conf. "+
				"Add %s to NO_PROXY there, then run: systemctl restart kubelet", host)
	}
	return f.Advise("Add %s to NO_PROXY there, then run: systemctl daemon-reload && systemctl restart kubelet", host)
}
