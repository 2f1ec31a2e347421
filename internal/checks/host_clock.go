package checks

import (
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// backdated is how early Kubernetes starts a certificate, to allow for clocks that differ.
const backdated = 5 * time.Minute

func hostClock() Check {
	return Check{
		ID: checkid.HostClock, Title: "The clock is plausible", run: judgeClock,
		Means: `A clock that is behind rejects new certificates as "not yet valid", and one that is ahead takes good ones for
			expired. Reissuing them would only hide that.`,
		Proof:  `The time against the start of every certificate, and against the Date header of the API server.`,
		ByHand: `Set the time and keep it in step: timedatectl set-ntp true.`,
	}
}

func judgeClock(v *view) []finding.Finding {
	const advice = "Set the time (timedatectl set-ntp true). Do not reissue certificates."
	const noticeable = 30 * time.Second
	pairs, server := v.keyPairs(), v.Cluster.ServerTime
	if join := v.Intent.Join; join != nil && join.CA != nil {
		pairs, server = append(pairs, facts.KeyPair{File: facts.File{Path: "the cluster's CA"}, Certificate: *join.CA}), join.ServerTime
	}
	lead := pick(server.IsZero(), 0, v.Taken.Sub(server))
	for _, pair := range pairs {
		if start := pair.Certificate.NotBefore; v.Taken.Before(start) {
			return one(fail("clock", "The clock is behind, or a certificate was issued by one that was %s ahead", span(start.Sub(v.Taken))).
				See("this machine", "the time is %s", clock(v.Taken)).See(pair.Path, "is not valid before %s", clock(start)).Concerning(pair.UsedBy...).
				Advise("If the time shown is wrong: %s If it is right, renew that certificate with kubeadm certs renew.", advice))
		}
	}
	if lead.Abs() > noticeable {
		return one(failIf(lead.Abs() > backdated, "clock", "The clock is %s %s the API server's", span(lead), pick(lead > 0, "ahead of", "behind")).
			See("this machine", "%s", clock(v.Taken)).See("the API server", "%s", clock(server)).Advise(advice))
	}
	return one(pass("clock", "The clock is plausible: %s", clock(v.Taken)))
}
