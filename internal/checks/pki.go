package checks

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

// keyPairs lists the certificates in use, those inside kubeconfigs too.
func (v *view) keyPairs() []facts.KeyPair {
	if !v.Node.Initialized() {
		return nil
	}
	pairs := slices.Clone(v.Node.PKI)
	for _, k := range v.Node.Kubeconfigs {
		if k.Client == nil || k.Consumer == facts.LoginUser {
			continue
		}
		if !slices.ContainsFunc(pairs, func(p facts.KeyPair) bool { return p.Path == k.Client.Path }) {
			pair := *k.Client
			pair.UsedBy = []string{k.Consumer}
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// inUse reports whether some user of a file is down, or would be without it.
func (v *view) inUse(pair facts.KeyPair, file facts.File) bool {
	return slices.ContainsFunc(pair.UsedBy, func(user string) bool { return v.depends(user) && !v.outlives(user, file) })
}

func pkiFiles() Check {
	return Check{
		ID: checkid.PKIFiles, Title: "Certificates and keys can be read", needs: joined, run: judgePKIFiles,
		Means:  `A component does not start without each certificate and key that it is told to use.`,
		Proof:  `Each is parsed. Keys are compared with their certificates and never kept.`,
		ByHand: `Restore the file. For a leaf, move what is left of the pair away and run kubeadm init phase certs NAME.`,
	}
}

func judgePKIFiles(v *view) []finding.Finding {
	var findings []finding.Finding
	for _, pair := range v.keyPairs() {
		for _, file := range []facts.File{pair.File, pair.Key} {
			switch {
			case file.OK() || file.State == facts.NotCollected || file.State == facts.Absent && v.notCopied(file.Path):
			case slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == file.Path }):
			case file.State == facts.Denied:
				findings = append(findings, unread(file.Path, file.Outcome))
			default:
				f := failIf(v.inUse(pair, file), file.Path, "%s %s", file.Path, state(file)).With(problem(file)).Concerning(pair.UsedBy...)
				if pair.Source.Source != "" {
					f = f.At(pair.Source, "%s needs it", called(pair.UsedBy[0]))
				}
				if file.State == facts.Absent && file.Path == pair.Source.Value { // the flag may be what is wrong
					f = f.Because(finding.About(pair.UsedBy[0], checkid.ManifestDuplicate))
				}
				findings = append(findings, f.Advise("Correct the path, or restore the file. kubeadm init phase certs can issue a leaf again; a CA only a backup can bring back."))
			}
		}
	}
	return orElse(findings, pass("", "%s can be read", count(len(v.keyPairs()), "certificate")))
}

// withoutPKI is the finding of a check that has no certificate to look at.
func (v *view) withoutPKI() []finding.Finding {
	if slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return m.State == facts.Denied }) ||
		slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.State == facts.Denied }) {
		return one(unread("the certificates", facts.Outcome{State: facts.Denied, Error: "permission denied"}))
	}
	return nil
}

func pkiKey() Check {
	return Check{
		ID: checkid.PKIKey, Title: "Each key belongs to its certificate", needs: joined, run: judgeKeys,
		Means:  `After one half of a pair was replaced, its user stops with "private key does not match public key". If sa.key and sa.pub differ, every pod's token is refused.`,
		Proof:  `The public half of each key against its certificate, and of the service account key against the API server's list.`,
		ByHand: `Restore the matching half, or move both away and run kubeadm init phase certs NAME.`,
	}
}

func judgeKeys(v *view) []finding.Finding {
	findings := v.withoutPKI()
	for _, pair := range v.keyPairs() {
		if pair.KeyMatches.OK() && !pair.KeyMatches.Value {
			findings = append(findings, failIf(v.inUse(pair, pair.File) && v.inUse(pair, pair.Key), pair.Path, "The key for %s belongs to another certificate", pair.Path).
				See(pair.Key.Path, "does not match %s", pair.Certificate.CommonName).Concerning(pair.UsedBy...).
				Advise("Restore the half that was replaced, or move both away and issue the pair again with kubeadm."))
		}
	}
	if fits := v.Node.SigningKeyFits; fits.OK() && !fits.Value {
		key := v.Node.FlagPath(facts.APIServer, "service-account-signing-key-file")
		findings = append(findings, fail(key, "The API server cannot verify the tokens that it signs").Concerning(facts.ControllerManager, tokens).
			See(key, "matches no --service-account-key-file").Advise("Restore sa.key and sa.pub as a pair. They are the same on all control planes."))
	}
	return findings
}

// tokens is the alias of a finding that makes every pod's credentials useless.
const tokens = "service account tokens"

func pkiChain() Check {
	return Check{
		ID: checkid.PKIChain, Title: "Each certificate comes from the CA that its peer trusts", needs: joined, run: judgeChains,
		Means:  `A certificate left by an earlier cluster, or a CA that was made anew, gives "certificate signed by unknown authority" or 401.`,
		Proof:  `Each signature is verified against the CA file that the other side is configured with.`,
		ByHand: `Restore the right CA, or move the certificate away and issue it again with kubeadm. A worker must join again.`,
	}
}

func judgeChains(v *view) []finding.Finding {
	findings := v.withoutPKI()
	pairs := only(v.keyPairs(), func(pair facts.KeyPair) bool { return pair.Chains.OK() })
	var authorities []string
	for _, pair := range pairs {
		authorities = append(authorities, pair.CAPath)
	}
	for _, ca := range distinct(authorities) {
		signed := only(pairs, func(pair facts.KeyPair) bool { return pair.CAPath == ca })
		// A server that accepts a certificate has the last word: it may trust more CAs than this node knows.
		foreign := only(signed, func(pair facts.KeyPair) bool {
			k := v.Node.Kubeconfig(pair.UsedBy[0])
			return !pair.Chains.Value && (k == nil || k.Client == nil || k.Client.Path != pair.Path || !k.Probe.OK() || v.Node.Role == facts.RoleControlPlane)
		})
		if len(foreign) == 0 {
			continue
		}
		f := warn(foreign[0].Path, "%s is not signed by this cluster's CA", foreign[0].Path).Advise("It is from another cluster or an earlier one. Move it away and issue it again.")
		if len(foreign) == len(signed) && len(signed) > 1 {
			f = warn(ca, "%s is not the CA that signed this node's certificates", ca).Advise("Restore the original CA and its key from a backup or from another control plane.")
		}
		for _, pair := range foreign {
			if f = f.See(pair.Path, "does not chain to %s", ca).Concerning(pair.UsedBy...).Concerning(ca); v.inUse(pair, pair.File) {
				f.Status = finding.Fail
			}
		}
		findings = append(findings, f.Because(finding.About(ca, checkid.PKIKey)))
	}
	return findings
}

func pkiExpiry() Check {
	return Check{
		ID: checkid.PKIExpiry, Title: "No certificate has expired, or soon will", needs: joined, run: judgeExpiry,
		Means: `kubeadm's certificates last a year. "kubeadm certs renew all" leaves out the kubelet's, which cannot renew itself
			once it has expired, and restarts nothing.`,
		Proof:  `The dates of every certificate in use, also inside kubeconfigs and the kubelet's own store. It warns 30 days ahead.`,
		ByHand: `Check the clock. Run kubeadm certs renew all and restart the control plane. For a kubelet, run kubeadm kubeconfig user on a control plane.`,
	}
}

func judgeExpiry(v *view) []finding.Finding {
	const notice = 30 * 24 * time.Hour
	findings := v.withoutPKI()
	f, fix := warn("certificates", ""), remedy.Repair("Renew certificates with kubeadm")
	var names []string
	var first facts.KeyPair
	expired := slices.ContainsFunc(v.keyPairs(), func(pair facts.KeyPair) bool { return pair.OK() && v.Taken.After(pair.Certificate.NotAfter) })
	for _, pair := range v.keyPairs() {
		left := pair.Certificate.NotAfter.Sub(v.Taken)
		if !pair.OK() || left > 0 && strings.Contains(pair.Path, "-current.pem") { // the kubelet renews those itself
			continue
		}
		if first.Path == "" || pair.Certificate.NotAfter.Before(first.Certificate.NotAfter) {
			first = pair
		}
		when := pick(left < 0, "expired ", "expires ") + clock(pair.Certificate.NotAfter)
		switch {
		case left > notice:
		case pair.Certificate.IsCA:
			findings = append(findings, failIf(left < 0, pair.Path, "The CA %s %s", pair.Path, pick(left < 0, "has expired", "expires in "+span(left))).See(pair.Path, "%s", when).
				Concerning(pair.UsedBy...).Because(finding.Any(checkid.HostClock)).Advise("Check the clock. kubeadm cannot renew a CA: see \"Manual Rotation of CA Certificates\" in the Kubernetes documentation."))
		default:
			if f, names = f.See(pair.Path, "%s", when), append(names, filepath.Base(pair.Path)); left < 0 && slices.ContainsFunc(pair.UsedBy, v.depends) {
				f = f.Concerning(pair.UsedBy...)
				f.Status = finding.Fail
			}
			if pair.CAKey {
				fix.Actions = append(fix.Actions, remedy.Renew{Path: pair.Path})
			}
		}
	}
	if len(names) == 0 {
		return orElse(findings, pick(first.OK(), pass("certificates", "The first to expire is %s, in %s", first.Path, span(first.Certificate.NotAfter.Sub(v.Taken))), skip("", "No certificate could be read")))
	}
	f.Summary = pick(len(names) == 1, "The certificate in "+names[0], count(len(names), "certificate")) +
		pick(expired, pick(len(names) == 1, " has expired", " have expired, or are about to"), " will expire in "+span(first.Certificate.NotAfter.Sub(v.Taken)))
	f = f.See("this machine", "the time is %s", clock(v.Taken)).Because(finding.Any(checkid.HostClock))
	if len(fix.Actions) == 0 {
		return append(findings, f.Advise("The CA's key is not on this machine. Have it issued where the key is; for a kubelet, run `kubeadm kubeconfig user --org system:nodes --client-name system:node:%s` on a control plane.", v.Node.Name))
	}
	return append(findings, f.Advise("If that time is right, renew, and restart what uses them.").Mend(fix.ChoiceIf(!expired)))
}

func pkiNames() Check {
	return Check{
		ID: checkid.PKISANs, Title: "The API server's certificate is valid for its addresses", needs: controlPlane, run: judgeNames,
		Means:  `Clients stop with "certificate is valid for ..., not ...". Renewing does not help, since it copies the old names.`,
		Proof:  `The certificate's names against the advertise address, the first Service address, controlPlaneEndpoint and certSANs.`,
		ByHand: `Add the name to certSANs, move apiserver.crt and its key away, run kubeadm init phase certs apiserver, and restart the API server.`,
	}
}

// apiServiceAddress returns the address at which pods reach the API server, or "".
func (v *view) apiServiceAddress() string {
	if ranges := prefixes(v.serviceRange().Value); len(ranges) > 0 {
		return ranges[0].Addr().Next().String()
	}
	return ""
}

func judgeNames(v *view) []finding.Finding {
	path := v.Node.FlagPath(facts.APIServer, "tls-cert-file")
	i := slices.IndexFunc(v.Node.PKI, func(pair facts.KeyPair) bool { return pair.Path == path && pair.OK() })
	if i < 0 {
		return orElse(v.withoutPKI(), skip("", "The API server's certificate could not be read"))
	}
	names := v.Node.PKI[i].Certificate.Names
	vital := []string{hostOf(v.Node.LocalAPIServer()), hostOf(v.controlPlaneEndpoint()), v.apiServiceAddress()}
	if admin := v.Node.Kubeconfig(facts.Admin); admin != nil && admin.Probe.Result == facts.WrongName && len(admin.Alternatives) == 0 {
		vital = append(vital, hostOf(admin.Server.Value))
	}
	lacks := func(name string) bool {
		_, domain, _ := strings.Cut(name, ".")
		return !slices.Contains(names, name) && !slices.Contains(names, "*."+domain) && !slices.Contains(names, addrOf(name).String())
	}
	missing := only(distinct(append(slices.Clone(vital), commas(v.Cluster.Setting(facts.KubeadmConfigMap, "apiServer.certSANs"))...)), lacks)
	if len(missing) == 0 || v.Node.Flag(facts.APIServer, "tls-sni-cert-key") != "" {
		return one(pass(path, "It is valid for %s", strings.Join(names, ", ")))
	}
	f := failIf(slices.ContainsFunc(distinct(vital), lacks), path, "The API server's certificate is not valid for %s", list(missing)).Concerning(missing...).
		See(path, "is valid for %s", strings.Join(names, ", ")).Advise("Issue it again with that name. Renewing would keep the old ones.").
		Because(finding.About(facts.APIServer, checkid.NetworkAddress, checkid.ManifestDuplicate))
	if !v.Node.PKI[i].CAKey {
		return one(f)
	}
	return one(f.Mend(remedy.Choice("Reissue the API server's certificate", remedy.AddSANs{Names: missing})))
}
