package node

import (
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func HostClock() check.Check {
	return check.Check{
		ID: checkid.HostClock, Title: "The clock is plausible", Run: judgeClock,
		Description: `A clock that is behind rejects new certificates as "not yet valid", and one that is ahead takes good ones for
			expired. Reissuing them would only hide that.`,
		Method:    `The time against the start of every certificate, and against the Date header of the API server.`,
		ManualFix: `Set the time and keep it in step: timedatectl set-ntp true.`,
	}
}

func judgeClock(v *check.View) []finding.Finding {
	const advice = "Set the time (timedatectl set-ntp true). Do not reissue certificates."
	const noticeable = 30 * time.Second
	pairs, server := v.KeyPairs(), v.Cluster.ServerTime
	if join := v.Intent.Join; join != nil && join.CA != nil {
		pairs, server = append(pairs, facts.KeyPair{File: facts.File{Path: "the cluster's CA"}, Certificate: *join.CA}), join.ServerTime
	}
	lead := check.Pick(server.IsZero(), 0, v.Taken.Sub(server))
	for _, pair := range pairs {
		if start := pair.Certificate.NotBefore; v.Taken.Before(start) {
			return check.Single(check.Fail("clock", "The clock is behind, or a certificate was issued by one that was %s ahead", check.FormatDuration(start.Sub(v.Taken))).
				Evidencef("this machine", "the time is %s", check.FormatTime(v.Taken)).Evidencef(pair.Path, "is not valid before %s", check.FormatTime(start)).WithAliases(pair.UsedBy...).
				Advise("If the time shown is wrong: %s If it is right, renew that certificate with kubeadm certs renew.", advice))
		}
	}
	if lead.Abs() > noticeable {
		return check.Single(check.FailIf(lead.Abs() > check.Backdated, "clock", "The clock is %s %s the API server's", check.FormatDuration(lead), check.Pick(lead > 0, "ahead of", "behind")).
			Evidencef("this machine", "%s", check.FormatTime(v.Taken)).Evidencef("the API server", "%s", check.FormatTime(server)).Advise(advice))
	}
	return check.Single(check.Pass("clock", "The clock is plausible: %s", check.FormatTime(v.Taken)))
}
