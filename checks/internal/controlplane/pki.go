package controlplane

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// inUse reports whether some user of a file is down, or would be without it.
func inUse(v *check.View, pair facts.KeyPair, file facts.File) bool {
	return slices.ContainsFunc(pair.UsedBy, func(user string) bool { return isCriticalClient(v, user) && !startedBefore(v, user, file) })
}

func PkiFiles() check.Check {
	return check.Check{
		ID: checkid.PKIFiles, Title: "Certificates and keys can be read", Needs: check.NeedsInitialized, Run: judgePKIFiles,
		Description: `A component does not start without each certificate and key that it is told to use.`,
		Method:      `Each is parsed. Keys are compared with their certificates and never kept.`,
		ManualFix:   `Restore the file. For a leaf, move what is left of the pair away and run kubeadm init phase certs NAME.`,
	}
}

func judgePKIFiles(v *check.View) []finding.Finding {
	var findings []finding.Finding
	for _, pair := range v.KeyPairs() {
		for _, file := range []facts.File{pair.File, pair.Key} {
			switch {
			case file.OK() || file.State == facts.NotCollected || file.State == facts.Absent && v.OutsideRoot(file.Path):
			case slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == file.Path }):
			case file.State == facts.Denied:
				findings = append(findings, check.UnknownFile(file.Path, file.Outcome))
			default:
				f := check.FailIf(inUse(v, pair, file), file.Path, "%s %s", file.Path, check.DescribeFileError(file)).WithEvidence(check.FileEvidence(file)).WithAliases(pair.UsedBy...)
				if pair.Source.Source != "" {
					f = f.SettingEvidencef(pair.Source, "%s needs it", check.DisplayName(pair.UsedBy[0]))
				}
				if file.State == facts.Absent && file.Path == pair.Source.Value { // the flag may be what is wrong
					f = f.Because(finding.About(pair.UsedBy[0], checkid.ManifestDuplicate))
				}
				findings = append(findings, f.Advise("Correct the path, or restore the file. kubeadm init phase certs can issue a leaf again; a CA only a backup can bring back."))
			}
		}
	}
	return check.OrDefault(findings, check.Pass("", "%s can be read", check.CountOf(len(v.KeyPairs()), "certificate")))
}

func PkiKey() check.Check {
	return check.Check{
		ID: checkid.PKIKey, Title: "Each key belongs to its certificate", Needs: check.NeedsInitialized, Run: judgeKeys,
		Description: `After one half of a pair was replaced, its user stops with "private key does not match public key". If sa.key and sa.pub differ, every pod's token is refused.`,
		Method:      `The public half of each key against its certificate, and of the service account key against the API server's list.`,
		ManualFix:   `Restore the matching half, or move both away and run kubeadm init phase certs NAME.`,
	}
}

func judgeKeys(v *check.View) []finding.Finding {
	findings := v.WithoutPKI()
	for _, pair := range v.KeyPairs() {
		if pair.KeyMatches.OK() && !pair.KeyMatches.Value {
			findings = append(findings, check.FailIf(inUse(v, pair, pair.File) && inUse(v, pair, pair.Key), pair.Path, "The key for %s belongs to another certificate", pair.Path).
				Evidencef(pair.Key.Path, "does not match %s", pair.Certificate.CommonName).WithAliases(pair.UsedBy...).
				Advise("Restore the half that was replaced, or move both away and issue the pair again with kubeadm."))
		}
	}
	if fits := v.Node.SigningKeyFits; fits.OK() && !fits.Value {
		key := v.Node.FlagPath(facts.APIServer, "service-account-signing-key-file")
		findings = append(findings, check.Fail(key, "The API server cannot verify the tokens that it signs").WithAliases(facts.ControllerManager, check.Tokens).
			Evidencef(key, "matches no --service-account-key-file").Advise("Restore sa.key and sa.pub as a pair. They are the same on all control planes."))
	}
	return findings
}

func PkiChain() check.Check {
	return check.Check{
		ID: checkid.PKIChain, Title: "Each certificate comes from the CA that its peer trusts", Needs: check.NeedsInitialized, Run: judgeChains,
		Description: `A certificate left by an earlier cluster, or a CA that was made anew, gives "certificate signed by unknown authority" or 401.`,
		Method:      `Each signature is verified against the CA file that the other side is configured with.`,
		ManualFix:   `Restore the right CA, or move the certificate away and issue it again with kubeadm. A worker must join again.`,
	}
}

func judgeChains(v *check.View) []finding.Finding {
	findings := v.WithoutPKI()
	pairs := check.Filter(v.KeyPairs(), func(pair facts.KeyPair) bool { return pair.Chains.OK() })
	var authorities []string
	for _, pair := range pairs {
		authorities = append(authorities, pair.CAPath)
	}
	for _, ca := range check.Distinct(authorities) {
		signed := check.Filter(pairs, func(pair facts.KeyPair) bool { return pair.CAPath == ca })
		// A server that accepts a certificate has the last word: it may trust more CAs than this node knows.
		foreign := check.Filter(signed, func(pair facts.KeyPair) bool {
			k := v.Node.Kubeconfig(pair.UsedBy[0])
			return !pair.Chains.Value && (k == nil || k.ClientCert == nil || k.ClientCert.Path != pair.Path || !k.Probe.OK() || v.Node.Role == facts.RoleControlPlane)
		})
		if len(foreign) == 0 {
			continue
		}
		f := check.Warn(foreign[0].Path, "%s is not signed by this cluster's CA", foreign[0].Path).Advise("It is from another cluster or an earlier one. Move it away and issue it again.")
		if len(foreign) == len(signed) && len(signed) > 1 {
			f = check.Warn(ca, "%s is not the CA that signed this node's certificates", ca).Advise("Restore the original CA and its key from a backup or from another control plane.")
		}
		for _, pair := range foreign {
			if f = f.Evidencef(pair.Path, "does not chain to %s", ca).WithAliases(pair.UsedBy...).WithAliases(ca); inUse(v, pair, pair.File) {
				f.Status = finding.Fail
			}
		}
		findings = append(findings, f.Because(finding.About(ca, checkid.PKIKey)))
	}
	return findings
}

func PkiExpiry() check.Check {
	return check.Check{
		ID: checkid.PKIExpiry, Title: "No certificate has expired, or soon will", Needs: check.NeedsInitialized, Run: judgeExpiry,
		Description: `kubeadm's certificates last a year. "kubeadm certs renew all" leaves out the kubelet's, which cannot renew itself
			once it has expired, and restarts nothing.`,
		Method:    `The dates of every certificate in use, also inside kubeconfigs and the kubelet's own store. It warns 30 days ahead.`,
		ManualFix: `Check the clock. Run kubeadm certs renew all and restart the control plane. For a kubelet, run kubeadm kubeconfig user on a control plane.`,
	}
}

func judgeExpiry(v *check.View) []finding.Finding {
	const notice = 30 * 24 * time.Hour
	findings := v.WithoutPKI()
	f, fix := check.Warn("certificates", ""), remedy.Repair("Renew certificates with kubeadm")
	var names []string
	var first facts.KeyPair
	expired := slices.ContainsFunc(v.KeyPairs(), func(pair facts.KeyPair) bool { return pair.OK() && v.Taken.After(pair.Certificate.NotAfter) })
	for _, pair := range v.KeyPairs() {
		left := pair.Certificate.NotAfter.Sub(v.Taken)
		if !pair.OK() || left > 0 && strings.Contains(pair.Path, "-current.pem") { // the kubelet renews those itself
			continue
		}
		if first.Path == "" || pair.Certificate.NotAfter.Before(first.Certificate.NotAfter) {
			first = pair
		}
		when := check.Pick(left < 0, "expired ", "expires ") + check.FormatTime(pair.Certificate.NotAfter)
		switch {
		case left > notice:
		case pair.Certificate.IsCA:
			findings = append(findings, check.FailIf(left < 0, pair.Path, "The CA %s %s", pair.Path, check.Pick(left < 0, "has expired", "expires in "+check.FormatDuration(left))).Evidencef(pair.Path, "%s", when).
				WithAliases(pair.UsedBy...).Because(finding.Any(checkid.HostClock)).Advise("Check the clock. kubeadm cannot renew a CA: see \"Manual Rotation of CA Certificates\" in the Kubernetes documentation."))
		default:
			if f, names = f.Evidencef(pair.Path, "%s", when), append(names, filepath.Base(pair.Path)); left < 0 && slices.ContainsFunc(pair.UsedBy, func(client string) bool { return isCriticalClient(v, client) }) {
				f = f.WithAliases(pair.UsedBy...)
				f.Status = finding.Fail
			}
			if pair.CAKey {
				fix.Actions = append(fix.Actions, remedy.Renew{Path: pair.Path})
			}
		}
	}
	if len(names) == 0 {
		return check.OrDefault(findings, check.Pick(first.OK(), check.Pass("certificates", "The first to expire is %s, in %s", first.Path, check.FormatDuration(first.Certificate.NotAfter.Sub(v.Taken))), check.Skip("", "No certificate could be read")))
	}
	f.Summary = check.Pick(len(names) == 1, "The certificate in "+names[0], check.CountOf(len(names), "certificate")) +
		check.Pick(expired, check.Pick(len(names) == 1, " has expired", " have expired, or are about to"), " will expire in "+check.FormatDuration(first.Certificate.NotAfter.Sub(v.Taken)))
	f = f.Evidencef("this machine", "the time is %s", check.FormatTime(v.Taken)).Because(finding.Any(checkid.HostClock))
	if len(fix.Actions) == 0 {
		return append(findings, f.Advise("The CA's key is not on this machine. Have it issued where the key is; for a kubelet, run `kubeadm kubeconfig user --org system:nodes --client-name system:node:%s` on a control plane.", v.Node.Name))
	}
	return append(findings, f.Advise("If that time is right, renew, and restart what uses them.").WithFix(fix.OptInIf(!expired)))
}

func PkiNames() check.Check {
	return check.Check{
		ID: checkid.PKISANs, Title: "The API server's certificate is valid for its addresses", Needs: check.NeedsControlPlane, Run: judgeNames,
		Description: `Clients stop with "certificate is valid for ..., not ...". Renewing does not help, since it copies the old names.`,
		Method:      `The certificate's names against the advertise address, the first Service address, controlPlaneEndpoint and certSANs.`,
		ManualFix:   `Add the name to certSANs, move apiserver.crt and its key away, run kubeadm init phase certs apiserver, and restart the API server.`,
	}
}

func judgeNames(v *check.View) []finding.Finding {
	path := v.Node.FlagPath(facts.APIServer, "tls-cert-file")
	i := slices.IndexFunc(v.Node.PKI, func(pair facts.KeyPair) bool { return pair.Path == path && pair.OK() })
	if i < 0 {
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "The API server's certificate could not be read"))
	}
	names := v.Node.PKI[i].Certificate.Names
	vital := []string{check.HostOf(v.Node.LocalAPIServer()), check.HostOf(controlPlaneEndpoint(v)), v.ApiServiceAddress()}
	if admin := v.Node.Kubeconfig(facts.Admin); admin != nil && admin.Probe.Result == facts.WrongName && len(admin.Alternatives) == 0 {
		vital = append(vital, check.HostOf(admin.Server.Value))
	}
	lacks := func(name string) bool {
		_, domain, _ := strings.Cut(name, ".")
		return !slices.Contains(names, name) && !slices.Contains(names, "*."+domain) && !slices.Contains(names, check.AddrOf(name).String())
	}
	missing := check.Filter(check.Distinct(append(slices.Clone(vital), check.SplitList(v.Cluster.Setting(facts.KubeadmConfigMap, "apiServer.certSANs"))...)), lacks)
	if len(missing) == 0 || v.Node.Flag(facts.APIServer, "tls-sni-cert-key") != "" {
		return check.Single(check.Pass(path, "It is valid for %s", strings.Join(names, ", ")))
	}
	f := check.FailIf(slices.ContainsFunc(check.Distinct(vital), lacks), path, "The API server's certificate is not valid for %s", check.JoinNames(missing)).WithAliases(missing...).
		Evidencef(path, "is valid for %s", strings.Join(names, ", ")).Advise("Issue it again with that name. Renewing would keep the old ones.").
		Because(finding.About(facts.APIServer, checkid.NetworkAddress, checkid.ManifestDuplicate))
	if !v.Node.PKI[i].CAKey {
		return check.Single(f)
	}
	return check.Single(f.WithFix(remedy.OptIn("Reissue the API server's certificate", remedy.AddSANs{Names: missing})))
}
