package check

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// KeyPairs lists the certificates in use, those inside kubeconfigs too.
func (v *View) KeyPairs() []facts.KeyPair {
	if !v.Node.Initialized() {
		return nil
	}
	return v.Node.KeyPairs()
}

// WithoutPKI is the finding of a check that has no certificate to look at.
func (v *View) WithoutPKI() []finding.Finding {
	if slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return m.State == facts.Denied }) ||
		slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.State == facts.Denied }) {
		return Single(UnknownFile("the certificates", facts.Outcome{State: facts.Denied, Error: "permission denied"}))
	}
	return nil
}

// Tokens is the alias of a finding that makes every pod's credentials useless.
const Tokens = "service account tokens"

// ApiServiceAddress returns the address at which pods reach the API server, or "".
func (v *View) ApiServiceAddress() string {
	if ranges := ParsePrefixes(v.ServiceCIDR().Value); len(ranges) > 0 {
		return ranges[0].Addr().Next().String()
	}
	return ""
}
