package controlplane

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func EtcdEndpoint() check.Check {
	return check.Check{
		ID: checkid.EtcdEndpoint, Title: "The API server is pointed at an etcd that listens", Needs: check.NeedsControlPlane, Run: judgeEtcdEndpoint,
		Description: `Without etcd the API server waits 20 seconds, and ends with a message about a deadline.`,
		Method:      `--etcd-servers against the local etcd's --listen-client-urls. External servers are dialled with the API server's credentials.`,
		ManualFix:   `Correct --etcd-servers, or bring the external etcd back.`,
	}
}

func judgeEtcdEndpoint(v *check.View) []finding.Finding {
	manifest := v.Node.Manifest(facts.APIServer)
	if manifest == nil {
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "The API server's manifest could not be used"))
	}
	flag, _ := manifest.Flags.Get("etcd-servers")
	f := check.FailIf(!v.ComponentWorks(facts.APIServer), flag.Value, "The API server is pointed at an etcd that is not there").SettingEvidencef(flag, "--etcd-servers=%s", flag.Value).
		WithAliases(facts.APIServer).Because(finding.About(facts.APIServer, checkid.ManifestDuplicate, checkid.PKIExpiry, checkid.PKIChain), finding.About(facts.EtcdServer, checkid.ManifestMissing, checkid.ManifestParse, checkid.ManifestDuplicate))
	if etcd := v.Node.Manifest(facts.EtcdServer); etcd != nil {
		listen, _ := etcd.Flags.Get("listen-client-urls")
		if slices.ContainsFunc(check.SplitList(flag.Value), func(server string) bool { return mayReach(v, server, check.SplitList(listen.Value)) }) || healthySinceEdit(v, *manifest) {
			return check.Single(check.Pass(flag.Value, "The API server uses %s", flag.Value))
		}
		return check.Single(f.SettingEvidencef(listen, "--listen-client-urls=%s", listen.Value).Advise("Make the two agree."))
	}
	dead := check.Filter(v.Node.Etcd.External, facts.Probe.Failed)
	if len(dead) == 0 {
		return check.Single(check.Pick(v.Live(), check.Pass(flag.Value, "The external etcd answers at %s", flag.Value), check.Skip("", "Needs a running machine")))
	}
	for _, probe := range dead {
		f = f.Evidencef(probe.Target, "%s", probe.Detail)
	}
	if len(dead) < len(v.Node.Etcd.External) {
		f.Status, f.Summary = finding.Warn, "Part of the external etcd does not answer"
	}
	return check.Single(f.Advise("Bring it back, or correct the flag."))
}

// mayReach reports whether a client's URL leads to one of the local listeners, or to another machine.
func mayReach(v *check.View, server string, listeners []string) bool {
	wanted, addr := check.ParseURL(server), check.AddrOf(strings.Replace(server, "localhost", "127.0.0.1", 1))
	if !addr.IsValid() || !addr.IsLoopback() && (!v.Node.Network.Value.Has(addr) && len(v.Node.Etcd.Members.Value) != 1) {
		return true
	}
	return slices.ContainsFunc(listeners, func(listener string) bool {
		own, bound := check.ParseURL(listener), check.AddrOf(strings.Replace(listener, "localhost", "127.0.0.1", 1))
		return own.Scheme == wanted.Scheme && own.Port() == wanted.Port() && (bound == addr || bound.IsUnspecified())
	})
}

func EtcdMembers() check.Check {
	return check.Check{
		ID: checkid.EtcdMembers, Title: "Every member of etcd answers", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeEtcdMembers,
		Description: `etcd stops serving when half its members are gone. A control plane that was deleted without kubeadm reset stays a
			member, and keeps a replacement from joining. An alarm makes etcd read-only.`,
		Method:    `The local member's list, which needs no quorum, and a connection to each peer address.`,
		ManualFix: `Bring the member back, or while there is a quorum: etcdctl member remove ID. Never delete the data of the last member.`,
	}
}

func judgeEtcdMembers(v *check.View) []finding.Finding {
	etcd := v.Node.Etcd
	switch {
	case v.Node.Manifest(facts.EtcdServer) == nil:
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "etcd does not run on this node"))
	case !etcd.Members.OK():
		return check.Single(check.Unknown("", "etcd did not list its members: %s", etcd.Members.Error).
			Because(check.NotRunning(facts.EtcdServer), finding.About(facts.APIServer, checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry, checkid.ManifestParse, checkid.ManifestMissing, checkid.ManifestPaths, checkid.ComponentRunning)))
	}
	var findings []finding.Finding
	for _, alarm := range etcd.Alarms {
		if strings.Contains(alarm, "alarm") {
			findings = append(findings, check.Fail("alarm", "etcd has raised an alarm, and takes no writes").Evidencef("etcd", "%s", alarm).WithAliases(facts.EtcdServer, facts.APIServer).
				Advise("For NOSPACE: compact, defragment, then etcdctl alarm disarm."))
		}
	}
	voters := check.Filter(etcd.Members.Value, func(m facts.EtcdMember) bool { return !m.Learner })
	alive := len(check.Filter(voters, func(m facts.EtcdMember) bool { return !m.Peer.Failed() }))
	for _, member := range check.Filter(etcd.Members.Value, func(m facts.EtcdMember) bool { return m.Peer.Failed() }) {
		name := cmp.Or(member.Name, member.PeerURL)
		f := check.Fail(name, "etcd's member %s does not answer", name).Evidencef(member.PeerURL, "%s", member.Peer.Detail).Evidencef("etcd", "%d of %s answer", alive, check.CountOf(len(voters), "voting member")).
			Advise("Run `sudo kdoctor check` on it. If it is gone for good: etcdctl member remove %x", member.ID)
		if member.Name == "" {
			f.Summary = "A member was added to etcd at " + member.PeerURL + ", and never started"
		}
		if alive*2 <= len(voters) {
			f.Summary += ", so etcd has no quorum"
			f = f.WithAliases(facts.EtcdServer).Advise("Bring that member back. Without a quorum it cannot be removed; do not delete etcd's data.")
		}
		findings = append(findings, f.StartingIf(v.JustBooted()).
			Because(finding.On(member.Name, check.NotRunning(facts.EtcdServer), finding.About("2380", checkid.FirewallPorts)), finding.About(member.Name, checkid.NodeReady)))
	}
	return check.OrDefault(findings, check.Pass("", "etcd has %s", check.CountOf(len(etcd.Members.Value), "member")))
}

func EtcdDisk() check.Check {
	return check.Check{
		ID: checkid.EtcdDisk, Title: "etcd's disk keeps up", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeEtcdDisk,
		Description: `On a slow disk etcd stalls, and the scheduler and the controller-manager lose their leases and restart every so often.`,
		Method:      `etcd has logged a slow fdatasync, and one of the two has lost its lease within the hour while the API server stayed up. One slow request alone is normal.`,
		ManualFix:   `Put etcd's data on a faster disk, or one of its own.`,
	}
}

func judgeEtcdDisk(v *check.View) []finding.Finding {
	container := v.Node.Container(facts.EtcdServer)
	if container == nil || !container.Running {
		return check.Single(check.Skip("", "etcd's log could not be read"))
	}
	slow := check.FindLogLine(container.Log, v.Taken.Add(-time.Hour), "slow fdatasync", "leader is overloaded")
	for _, name := range []string{facts.Scheduler, facts.ControllerManager} {
		if client := v.Node.Container(name); slow.Text != "" && client != nil && client.LastExit != nil && v.RecentByNodeClock(time.Hour, client.LastExit.Finished) &&
			client.LastExit.Finished.After(v.StartedAt(facts.APIServer).Add(grace.DependencyRestart)) && check.FindLogLine(client.LastExit.Log, time.Time{}, "election lost").Text != "" {
			return check.Single(check.Warn("disk", "etcd's disk is too slow").WithEvidence(check.LogEvidence("etcd's log", slow)...).Evidencef(name, "lost its lease and ended %s", v.Ago(client.LastExit.Finished)).
				Advise("Put %s on a faster disk.", cmp.Or(v.Node.Flag(facts.EtcdServer, "data-dir"), "its data")))
		}
	}
	return nil
}
