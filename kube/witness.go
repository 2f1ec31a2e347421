package kube

import (
	"bytes"
	"crypto/x509"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// Witness is a kubeconfig with which the API server has just been reached directly, as a cluster
// administrator. The zero value vouches for nothing.
//
// The server takes every valid client certificate of an authority that it trusts, and knows no
// revocation. So one handshake settles it for all that differ only in their holder, and signatures
// for handshakes are the greatest cost of a check.
type Witness struct {
	Kubeconfig
	ServerTime time.Time
}

// vouchesFor reports whether trying k could only confirm what the witness has shown.
func (w Witness) vouchesFor(k Kubeconfig, all []Kubeconfig) bool {
	issuer, other := w.issuerOf(w.Kubeconfig), w.issuerOf(k)
	if issuer == nil || !issuer.Equal(other) || !sameRoute(w.Kubeconfig, k) {
		return false
	}
	switch k.Facts.Client {
	case facts.Admin: // its rights are judged too
		return k.client.Leaf.Equal(w.client.Leaf)
	case facts.SuperAdmin: // and these, if admin.conf has lost its own
		return slices.ContainsFunc(all, func(admin Kubeconfig) bool { return admin.Facts.Client == facts.Admin && w.vouchesFor(admin, nil) })
	case facts.Scheduler, facts.ControllerManager: // and those of a stranger
		return k.client.Leaf.Subject.CommonName == release.User(k.Facts.Client)
	}
	return true
}

func sameRoute(a, b Kubeconfig) bool {
	x, y := a.Cluster, b.Cluster
	return x.Server == y.Server && x.ProxyURL == y.ProxyURL && x.TLSServerName == y.TLSServerName &&
		x.InsecureSkipTLSVerify == y.InsecureSkipTLSVerify && bytes.Equal(x.CertificateAuthorityData, y.CertificateAuthorityData)
}

// issuerOf verifies a lone client certificate as the API server does, and returns its authority.
func (w Witness) issuerOf(k Kubeconfig) *x509.Certificate {
	if w.client == nil || k.client == nil || len(k.client.Certificate) != 1 || k.User.Token != "" || k.client.Leaf.Subject.CommonName == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.Cluster.CertificateAuthorityData)
	chains, err := k.client.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: w.ServerTime, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil || len(chains[0]) != 2 {
		return nil
	}
	return chains[0][1]
}
