package controlplane

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

// APIEndpoint finds a load balancer or virtual IP that does not work although this node's API server does.
func APIEndpoint() check.Check {
	return check.Check{
		ID:        checkid.APIEndpoint,
		Title:     "The control plane endpoint reaches an API server",
		Needs:     check.NeedsLive | check.NeedsControlPlane,
		Reads:     input.Runtime | input.Logins | input.Cluster | input.Network | input.Daemons,
		PassNeeds: input.Manifests,
		Breaks:    []capability.Kind{capability.Endpoint},
		Run:       checkEndpoint,
		Description: `If the load balancer or virtual IP in controlPlaneEndpoint does not send this node's traffic back
			to it, kubeadm init times out although the API server is up.`,
		Method: `The check fails if this node's own API server answers and the endpoint does not. How the connection ends
			tells a virtual IP that nobody holds from a load balancer that is stopped or has no backend.`,
		ManualFix: `Fix the load balancer; many cannot send a node's traffic back to the same node (hairpinning). Or,
			on each control plane, make the endpoint's name resolve to that node's own address.`,
	}
}

func checkEndpoint(v *check.View) []finding.Finding {
	admin := v.Node.Kubeconfig(facts.Admin)
	probed := admin != nil && admin.OK() && admin.Probe.Result != facts.NotProbed
	if !probed || bypassesEndpoint(v, admin.Server.Value) {
		return check.OrDefault(v.UnknownIfPKIDenied(), check.Skip("", "There is no control plane endpoint to test"))
	}
	server := admin.Server.Value
	local := v.Node.LocalAPIServer()
	switch {
	case !isSharedEndpoint(v, server):
		return check.Single(check.Skip("", "admin.conf does not use the cluster's controlPlaneEndpoint"))
	case !admin.Probe.NoAnswer():
		return check.Single(check.Pass(server, "%s answers", server))
	case !slices.Contains(admin.Alternatives, local):
		return check.Single(check.Skip(server, "This node's own API server does not answer either"))
	}
	f := check.Fail(server, "The control plane endpoint %s does not reach an API server", server).
		Evidencef(server, "%s", admin.Probe.Detail).
		Evidencef(local, "this node's API server answers").
		Requires(capability.Running.Of(kubeVIP), capability.Running.Of(facts.HAProxy), capability.Running.Of(facts.Keepalived)).
		AboutServer(server).
		StartingIf(v.JustBooted() || apiServerStartedWithin(v, grace.APIServerListen))
	return check.Single(explainEndpoint(v, admin.Probe, f))
}

// explainEndpoint goes by how far the connection got.
func explainEndpoint(v *check.View, probe facts.Probe, f finding.Finding) finding.Finding {
	host := check.HostOf(f.Subject)
	port := check.ParseURL(f.Subject).Port()
	isHere := v.Node.Network.Value.Has(check.AddrOf(f.Subject))
	switch {
	case probe.Result == facts.NoSuchHost:
		return f.Advise("Make %s resolve, through DNS or /etc/hosts, on every node.", host)
	case probe.Result == facts.Broken:
		return f.Advise("The load balancer takes the connection, but does not pass it on. "+
			"It must forward plain TCP to %s, and its health check must succeed there.", check.ParseURL(v.Node.LocalAPIServer()).Host)
	case isHere:
		f = f.Evidencef(v.Node.Name, "holds %s", host).
			Advise("The load balancer on this node must accept connections on port %s of that address.", port)
		return withStoppedBalancer(v, facts.HAProxy, f)
	case probe.Result == facts.Refused:
		return f.Advise("Another machine holds %s, but does not accept connections on port %s. "+
			"Start the load balancer there. If that is a control plane node, run `kdoctor check` on it.", host, port)
	}
	f = f.Advise("Either no machine holds %s, or this node's packets do not get there and back. "+
		"Check the virtual IP or the load balancer: it must also work from the control planes themselves.", host)
	return withStoppedBalancer(v, facts.Keepalived, f)
}

// withStoppedBalancer offers no fix: that the program is installed does not prove that it serves the endpoint.
func withStoppedBalancer(v *check.View, name string, f finding.Finding) finding.Finding {
	for _, balancer := range v.Node.Daemons.Balancers {
		unit := balancer.Unit
		if unit.Name != name+".service" || unit.Running() {
			continue
		}
		f = f.Evidencef(unit.Name, "%s (%s), %s", unit.Active, unit.Sub, unit.Enabled)
		f.Starting = f.Starting && unit.Active == "activating" && unit.Restarts == 0
		if len(balancer.FailedRun.Lines) == 0 {
			return f.Advise("%s is not running on this node. If it serves the endpoint, run: systemctl enable --now %s", name, name)
		}
		// Its last line only says that it gives up.
		const shownLines = 3
		lines := balancer.FailedRun.Lines
		for _, line := range lines[max(0, len(lines)-shownLines):] {
			f = f.WithEvidence(check.LogEvidence(balancer.FailedRun.Source, line)...)
		}
		return f.Advise("%s has exited on this node. Correct what its log names, then run: systemctl restart %s", name, name)
	}
	return f
}

// bypassesEndpoint reports whether a server URL goes straight to this node. Another port on the node's own address
// may be a load balancer, but only in a cluster that has a controlPlaneEndpoint.
func bypassesEndpoint(v *check.View, server string) bool {
	local := v.Node.LocalAPIServer()
	sameHost := check.HostOf(server) == check.HostOf(local)
	return server == local || (sameHost && controlPlaneEndpoint(v) == "")
}

// isSharedEndpoint reports whether a server URL is the cluster's controlPlaneEndpoint.
func isSharedEndpoint(v *check.View, server string) bool {
	endpoint := controlPlaneEndpoint(v)
	if check.HostOf(endpoint) == check.HostOf(server) && strings.Contains(server, endpoint) {
		return true
	}
	// Without kubeadm-config, a server on which several kubeconfigs agree is taken for the endpoint, not for a typo.
	agreeing := check.Filter(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool {
		return k.Server.Value == server && k.Client != facts.LoginUser
	})
	return !v.Cluster.Settings[facts.KubeadmConfigMap].OK() && len(agreeing) > 1
}
