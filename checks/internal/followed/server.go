package followed

import (
	"net"
	"strconv"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/lead"
)

const firstUnprivilegedPort = 1024

// Server reports a host name or an address that a failing component names in its error.
func Server() check.Check {
	return following(check.Check{
		ID:    checkid.ErrorServer,
		Title: "No component fails over a host name, an address or a server's certificate",
		Description: `A component says "no such host", "connection refused", "address already in use" or "x509:" about a
			server that it was told to use, or about an address that it was told to listen on.`,
		Method: `kdoctor takes the name or address from the error, and searches the component's configuration for the
			line that sets it. If there is one, it looks the name up, connects, or fetches the certificate.`,
		ManualFix: `Make that server work under that name, or correct the line that names it.`,
	}, facts.LeadHost, facts.LeadAddress, facts.LeadListen, facts.LeadCertificate)
}

// stillFails is true if the second look failed too or, where none could be taken, if the program gave up.
func stillFails(l facts.Lead) bool {
	notTried := l.Probe.Result == facts.NotProbed
	return len(l.SetIn) > 0 && (l.Probe.Failed() || notTried && l.Error.Fatal)
}

func withProbe(f finding.Finding, l facts.Lead) finding.Finding {
	if l.Probe.Failed() {
		f = f.Evidencef("tried from this node", "%s", l.Probe.Detail)
	}
	return withError(f, l)
}

// asUnreachable needs a symptom beside it, unless the program itself has said that it cannot work without that server.
func asUnreachable(f finding.Finding, l facts.Lead) finding.Finding {
	f = withProbe(f, l)
	if l.Error.Blocking {
		return f.Breaks(capability.Leadership)
	}
	return f.AsLastResort(false)
}

func judgeHost(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "needs the name %s, which does not resolve", l.Name).
		Advise("Make it resolve, through DNS or /etc/hosts, or correct the setting that names it.%s", thenApply(v, l))
	return asUnreachable(f, l), stillFails(l)
}

func judgeAddress(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "needs a server at %s, which does not answer", l.Name).
		Advise("Start that server, or correct the setting that names it.%s", thenApply(v, l))
	return asUnreachable(f, l), stillFails(l)
}

func judgeListener(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "cannot listen on %s: %s", l.Name, l.Problem).
		Advise("Correct the setting that names that address.%s", thenApply(v, l))
	_, port, _ := net.SplitHostPort(l.Name)
	if number, _ := strconv.Atoi(port); l.Problem == lead.NotPermitted && number < firstUnprivilegedPort {
		f = lowPort(v, l, port)
	}
	for _, listener := range v.Node.Network.Value.Listeners {
		if l.Problem == lead.AddressInUse && !l.Elsewhere && strconv.Itoa(int(listener.Address.Port())) == port {
			f = f.Evidencef(listener.Address.String(), "%s (PID %d) listens there", listener.Program, listener.PID).
				Advise("Stop that program, or give one of the two another port.")
		}
	}
	// For a moment, the port may still be held by the component's own last run.
	return withError(f, l).AsLastResort(l.Problem != lead.AddressInUse), l.Error.Fatal
}

func lowPort(v *check.View, l facts.Lead, port string) finding.Finding {
	pod := reportOf(v, l.Program).Pod
	sysctl := "set the node's sysctl net.ipv4.ip_unprivileged_port_start, or choose a port above 1023"
	// The API refuses a pod on the host's network that has such a sysctl.
	if pod != nil && !pod.Spec.HostNetwork {
		sysctl = "set the pod's sysctl net.ipv4.ip_unprivileged_port_start to 0"
	}
	f := check.Fail(l.Name, "%s may not listen on port %s, which takes the capability NET_BIND_SERVICE", nameOf(v, l.Program), port).
		Advise("Add it in the container's securityContext. A user other than root gets it only if the program's file "+
			"has it too. For such a user, %s.", sysctl)
	f.Shared = pod != nil
	return f
}

func judgeCertificate(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "does not accept the certificate of %s", l.Name).
		Advise("Give it the CA that signed that certificate, and a name that the certificate has.%s", thenApply(v, l))
	switch {
	case strings.HasPrefix(l.Problem, "remote error"):
		f = fault(v, l, "has a client certificate that %s rejects", l.Name).
			Advise("Give it a certificate from a CA that this server trusts.%s", thenApply(v, l))
	case !strings.HasPrefix(l.Problem, "x509"):
		f = fault(v, l, "expects TLS at %s, which speaks plain HTTP", l.Name).
			Advise("Correct the scheme or the port, here or on that server.%s", thenApply(v, l))
	case l.Probe.Peer != nil:
		peer := l.Probe.Peer
		f = f.Evidencef(l.Name, "shows a certificate for %s, issued by %s and valid until %s",
			check.JoinNames(peer.Names), peer.Issuer, check.FormatTime(peer.NotAfter))
	}
	return withError(f, l).AsLastResort(l.Error.Fatal), len(l.SetIn) > 0
}
