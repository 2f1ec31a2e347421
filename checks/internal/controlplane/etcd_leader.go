package controlplane

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

const subjectLeader = "leader"

// waitsForQuorum returns the line that etcd logs every few seconds while it has had no leader since its start.
// It serves no client until then, so the log is all there is.
func waitsForQuorum(v *check.View) facts.LogLine {
	etcd := v.Node.Container(facts.EtcdServer)
	if etcd == nil || !etcd.Running {
		return facts.LogLine{}
	}
	return check.FindLogLine(etcd.Log, v.Taken.Add(-recentLog), "failed to publish local member")
}

// noLeader is the finding about a lost quorum that no closed port explains.
func noLeader(v *check.View) finding.Finding {
	f := check.Fail(subjectLeader, "etcd has no leader, so it serves no reads and no writes").
		WithEvidence(check.LogEvidence("etcd's log", waitsForQuorum(v))...)
	if v.Node.Etcd.Leaderless() {
		f = f.Evidencef("etcd", "etcdserver: no leader")
	}
	var peerError facts.LogLine
	if etcd := v.Node.Container(facts.EtcdServer); etcd != nil {
		peerError = check.FindLogLine(etcd.Log, v.Taken.Add(-recentLog),
			"prober detected unhealthy", "rejected connection on peer", "cluster id mismatch", "failed to reach the peer")
	}
	f = f.WithEvidence(check.LogEvidence("etcd's log", peerError)...)

	overTLS := check.MentionsAny(peerError.Text, "x509", "tls:")
	for _, member := range v.Node.Etcd.Members.Value {
		if member.PeerTLS.Failed() {
			f = f.Evidencef(member.PeerURL, "takes connections, but not as a peer: %s", member.PeerTLS.Detail)
			overTLS = overTLS || !member.PeerTLS.NoAnswer() || failedOverCertificate(member.PeerTLS)
		}
		if member.Name != "" && member.Name != v.Node.Name {
			f = f.RequiresOn(member.Name, capability.Certificates.Of(facts.EtcdServer), capability.OpenPort.Of(etcdPeerPort))
		}
	}

	flags := []string{"initial-cluster", "listen-peer-urls"}
	advice := "More than half of its members must run and reach one another on port " + etcdPeerPort + "."
	if overTLS {
		flags = []string{"peer-cert-file", "peer-trusted-ca-file"}
		advice = "The members reject one another's peer certificates. Each needs one from the same etcd CA, " +
			"for its own address."
	}
	for _, name := range flags {
		if flag, set := v.Node.Manifest(facts.EtcdServer).Flags.Get(name); set {
			f = f.SettingEvidencef(flag, "--%s=%s", name, flag.Value)
		}
	}
	return f.Advise("%s Run `sudo kdoctor check` on each of them, and do not delete etcd's data.", advice).
		Affects(facts.EtcdServer, facts.APIServer).
		Requires(capability.Manifest.Of(facts.EtcdServer), capability.Certificates.Of(facts.EtcdServer),
			capability.OpenPort.Of(etcdPeerPort)).
		StartingIf(v.JustBooted() || v.RecentByNodeClock(grace.Reload, v.StartedAt(facts.EtcdServer)))
}
