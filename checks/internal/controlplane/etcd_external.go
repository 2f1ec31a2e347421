package controlplane

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

func checkExternalEtcd(v *check.View, servers facts.Setting) finding.Finding {
	probes := v.Node.Etcd.External
	failed := check.Filter(probes, func(probe facts.Probe) bool {
		// A member that serves only gRPC at this URL takes the connection, but not kdoctor's request.
		grpcOnly := probe.Result == facts.Broken && !failedOverCertificate(probe) && v.ComponentWorks(facts.APIServer)
		return probe.Failed() && !grpcOnly
	})
	leaderless := check.Filter(probes, func(probe facts.Probe) bool {
		return facts.Etcd{Alarms: v.Node.Etcd.ExternalAlarms[probe.Target]}.Leaderless()
	})
	if len(failed)+len(leaderless) == 0 {
		if !v.Live() {
			return check.Skip("", "Needs a running machine")
		}
		if !slices.ContainsFunc(probes, func(probe facts.Probe) bool { return probe.Result != facts.NotProbed }) {
			return check.Skip("", "No external etcd server was tried")
		}
		return check.Pass(servers.Value, "The external etcd answers at %s", servers.Value)
	}

	f := unreachableEtcd(v, servers)
	for _, probe := range leaderless {
		f = f.Evidencef(probe.Target, "etcdserver: no leader")
	}
	for _, probe := range failed {
		f = f.Evidencef(probe.Target, "%s", probe.Detail)
	}
	switch {
	case len(failed)+len(leaderless) < len(probes):
		f.Status = finding.Warn
		f.Summary = "Some external etcd servers cannot be used"
	case len(leaderless) > 0:
		// The API server's liveness probe does not ask etcd, so it may still count as working.
		f.Status = finding.Fail
		f.Summary = "The external etcd has no quorum, so it serves no reads and no writes"
		f = f.Breaks(capability.Storage)
	}
	if len(leaderless) > 0 {
		return f.Advise("More than half of its members must run and reach one another on port %s. "+
			"Run `sudo kdoctor check` on each of them, and do not delete etcd's data.", etcdPeerPort)
	}
	return adviseOnEtcdServer(v, failed[0], f)
}

// adviseOnEtcdServer goes by how far the connection got.
func adviseOnEtcdServer(v *check.View, probe facts.Probe, f finding.Finding) finding.Finding {
	ca, cert, _ := v.Node.EtcdCredentials()
	switch {
	case probe.Result == facts.WrongName:
		return f.Advise("Give that member a serving certificate for %s, or name it in --etcd-servers as its certificate does.",
			check.HostOf(probe.Target))
	case probe.Result == facts.UnknownCA:
		return f.Advise("%s is not the CA that signed etcd's serving certificate. Copy that CA from an etcd host.", ca)
	case probe.Result == facts.CertificateExpired:
		return f.Advise("Compare the clocks. If they are right, renew the serving certificate on that etcd host.")
	case failedOverCertificate(probe):
		return f.Advise("etcd rejects %s. Issue a new one where the key of etcd's CA is, and copy it here with its key.", cert)
	case probe.Result == facts.Timeout || probe.Result == facts.Unreachable:
		return f.Advise("Check that those machines are up, and that their firewalls let this node reach port %s.",
			check.ParseURL(probe.Target).Port())
	}
	return f.Advise("Start those etcd servers again, or correct --etcd-servers.")
}

// failedOverCertificate reports whether a server ended the TLS handshake with an alert about the client's certificate.
func failedOverCertificate(probe facts.Probe) bool {
	return probe.Result == facts.Broken && check.MentionsAny(probe.Detail, "certificate")
}

// externalAlarms reports the first alarm, since every member repeats it.
func externalAlarms(v *check.View) []finding.Finding {
	for _, probe := range v.Node.Etcd.External {
		for _, alarm := range v.Node.Etcd.ExternalAlarms[probe.Target] {
			if strings.Contains(alarm, "alarm") {
				return check.Single(raisedAlarm(probe.Target, alarm, etcdctlFor(v, probe.Target)))
			}
		}
	}
	return nil
}
