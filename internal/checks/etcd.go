package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func etcdEndpoint() Check {
	return Check{
		ID: checkid.EtcdEndpoint, Title: "The API server is pointed at an etcd that listens", needs: controlPlane, run: judgeEtcdEndpoint,
		Means:  `Without etcd the API server waits 20 seconds, and ends with a message about a deadline.`,
		Proof:  `--etcd-servers against the local etcd's --listen-client-urls. External servers are dialled with the API server's credentials.`,
		ByHand: `Correct --etcd-servers, or bring the external etcd back.`,
	}
}

func judgeEtcdEndpoint(v *view) []finding.Finding {
	manifest := v.Node.Manifest(facts.APIServer)
	if manifest == nil {
		return orElse(v.withoutPKI(), skip("", "The API server's manifest could not be used"))
	}
	flag, _ := manifest.Flags.Get("etcd-servers")
	f := failIf(!v.works(facts.APIServer), flag.Value, "The API server is pointed at an etcd that is not there").At(flag, "--etcd-servers=%s", flag.Value).
		Concerning(facts.APIServer).Because(finding.About(facts.APIServer, checkid.ManifestDuplicate, checkid.PKIExpiry, checkid.PKIChain), finding.About(facts.EtcdServer, checkid.ManifestMissing, checkid.ManifestParse, checkid.ManifestDuplicate))
	if etcd := v.Node.Manifest(facts.EtcdServer); etcd != nil {
		listen, _ := etcd.Flags.Get("listen-client-urls")
		if slices.ContainsFunc(commas(flag.Value), func(server string) bool { return v.mayReach(server, commas(listen.Value)) }) || v.provenOn(*manifest) {
			return one(pass(flag.Value, "The API server uses %s", flag.Value))
		}
		return one(f.At(listen, "--listen-client-urls=%s", listen.Value).Advise("Make the two agree."))
	}
	dead := only(v.Node.Etcd.External, facts.Probe.Failed)
	if len(dead) == 0 {
		return one(pick(v.Live(), pass(flag.Value, "The external etcd answers at %s", flag.Value), skip("", "Needs a running machine")))
	}
	for _, probe := range dead {
		f = f.See(probe.Target, "%s", probe.Detail)
	}
	if len(dead) < len(v.Node.Etcd.External) {
		f.Status, f.Summary = finding.Warn, "Part of the external etcd does not answer"
	}
	return one(f.Advise("Bring it back, or correct the flag."))
}

// mayReach reports whether a client's URL leads to one of the local listeners, or to another machine.
func (v *view) mayReach(server string, listeners []string) bool {
	wanted, addr := parseURL(server), addrOf(strings.Replace(server, "localhost", "127.0.0.1", 1))
	if !addr.IsValid() || !addr.IsLoopback() && (!v.Node.Network.Value.Has(addr) && len(v.Node.Etcd.Members.Value) != 1) {
		return true
	}
	return slices.ContainsFunc(listeners, func(listener string) bool {
		own, bound := parseURL(listener), addrOf(strings.Replace(listener, "localhost", "127.0.0.1", 1))
		return own.Scheme == wanted.Scheme && own.Port() == wanted.Port() && (bound == addr || bound.IsUnspecified())
	})
}

func etcdMembers() Check {
	return Check{
		ID: checkid.EtcdMembers, Title: "Every member of etcd answers", needs: live | controlPlane, run: judgeEtcdMembers,
		Means: `etcd stops serving when half its members are gone. A control plane that was deleted without kubeadm reset stays a
			member, and keeps a replacement from joining. An alarm makes etcd read-only.`,
		Proof:  `The local member's list, which needs no quorum, and a connection to each peer address.`,
		ByHand: `Bring the member back, or while there is a quorum: etcdctl member remove ID. Never delete the data of the last member.`,
	}
}

func judgeEtcdMembers(v *view) []finding.Finding {
	etcd := v.Node.Etcd
	switch {
	case v.Node.Manifest(facts.EtcdServer) == nil:
		return orElse(v.withoutPKI(), skip("", "etcd does not run on this node"))
	case !etcd.Members.OK():
		return one(unknown("", "etcd did not list its members: %s", etcd.Members.Error).
			Because(troubleWith(facts.EtcdServer), finding.About(facts.APIServer, checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry, checkid.ManifestParse, checkid.ManifestMissing, checkid.ManifestPaths, checkid.ComponentRunning)))
	}
	var findings []finding.Finding
	for _, alarm := range etcd.Alarms {
		if strings.Contains(alarm, "alarm") {
			findings = append(findings, fail("alarm", "etcd has raised an alarm, and takes no writes").See("etcd", "%s", alarm).Concerning(facts.EtcdServer, facts.APIServer).
				Advise("For NOSPACE: compact, defragment, then etcdctl alarm disarm."))
		}
	}
	voters := only(etcd.Members.Value, func(m facts.EtcdMember) bool { return !m.Learner })
	alive := len(only(voters, func(m facts.EtcdMember) bool { return !m.Peer.Failed() }))
	for _, member := range only(etcd.Members.Value, func(m facts.EtcdMember) bool { return m.Peer.Failed() }) {
		name := cmp.Or(member.Name, member.PeerURL)
		f := fail(name, "etcd's member %s does not answer", name).See(member.PeerURL, "%s", member.Peer.Detail).See("etcd", "%d of %s answer", alive, count(len(voters), "voting member")).
			Advise("Run `sudo kdoctor check` on it. If it is gone for good: etcdctl member remove %x", member.ID)
		if member.Name == "" {
			f.Summary = "A member was added to etcd at " + member.PeerURL + ", and never started"
		}
		if alive*2 <= len(voters) {
			f.Summary += ", so etcd has no quorum"
			f = f.Concerning(facts.EtcdServer).Advise("Bring that member back. Without a quorum it cannot be removed; do not delete etcd's data.")
		}
		findings = append(findings, f.StartingIf(v.justBooted()).
			Because(finding.On(member.Name, troubleWith(facts.EtcdServer), finding.About("2380", checkid.FirewallPorts)), finding.About(member.Name, checkid.NodeReady)))
	}
	return orElse(findings, pass("", "etcd has %s", count(len(etcd.Members.Value), "member")))
}

func etcdDisk() Check {
	return Check{
		ID: checkid.EtcdDisk, Title: "etcd's disk keeps up", needs: live | controlPlane, run: judgeEtcdDisk,
		Means:  `On a slow disk etcd stalls, and the scheduler and the controller-manager lose their leases and restart every so often.`,
		Proof:  `etcd has logged a slow fdatasync, and one of the two has lost its lease within the hour while the API server stayed up. One slow request alone is normal.`,
		ByHand: `Put etcd's data on a faster disk, or one of its own.`,
	}
}

func judgeEtcdDisk(v *view) []finding.Finding {
	container := v.Node.Container(facts.EtcdServer)
	if container == nil || !container.Running {
		return one(skip("", "etcd's log could not be read"))
	}
	slow := logged(container.Log, v.Taken.Add(-time.Hour), "slow fdatasync", "leader is overloaded")
	for _, name := range []string{facts.Scheduler, facts.ControllerManager} {
		if client := v.Node.Container(name); slow.Text != "" && client != nil && client.LastExit != nil && v.within(time.Hour, client.LastExit.Finished) &&
			client.LastExit.Finished.After(v.startedAt(facts.APIServer).Add(grace.DependencyRestart)) && logged(client.LastExit.Log, time.Time{}, "election lost").Text != "" {
			return one(warn("disk", "etcd's disk is too slow").With(quote("etcd's log", slow)...).See(name, "lost its lease and ended %s", v.ago(client.LastExit.Finished)).
				Advise("Put %s on a faster disk.", cmp.Or(v.Node.Flag(facts.EtcdServer, "data-dir"), "its data")))
		}
	}
	return nil
}
