package kubeconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
)

// DescribePair returns the public facts of a certificate and its key, and the two for use in TLS if they fit.
func DescribePair(cert []byte, certFile facts.File, key []byte, keyFile facts.File) (facts.KeyPair, *tls.Certificate) {
	pair := facts.KeyPair{File: certFile, Key: keyFile}
	chain := ParseCertificates(cert)
	if len(chain) == 0 {
		if pair.OK() {
			pair.Outcome = facts.Outcome{State: facts.Invalid, Error: "contains no PEM certificate"}
		}
		return pair, nil
	}
	pair.Certificate = probe.Describe(chain[0])
	if !keyFile.OK() {
		return pair, nil
	}
	usable, err := tls.X509KeyPair(cert, key)
	switch {
	case err == nil:
		pair.KeyMatches = facts.Known(true)
		return pair, &usable
	case strings.Contains(err.Error(), "does not match"): // crypto/tls has no typed error for it
		pair.KeyMatches = facts.Known(false)
	default:
		pair.Key.Outcome = facts.Outcome{State: facts.Invalid, Error: "contains no usable private key"}
	}
	return pair, nil
}

// AddIssuer notes whether the CA at caPath signed a certificate, and whether its key is here to sign another.
func AddIssuer(fs rootfs.FS, pair *facts.KeyPair, cert []byte, caPath string) {
	if caPath == "" || !pair.OK() {
		return
	}
	pair.CAPath = caPath
	pair.CAKey = fs.Stat(strings.TrimSuffix(caPath, ".crt") + ".key").OK()
	ca, _ := fs.Read(caPath)
	if roots := ParseCertificates(ca); len(roots) > 0 {
		pair.Chains = facts.Known(chains(ParseCertificates(cert), roots))
	}
}

// chains follows signatures only. Dates are checked apart, against the snapshot's clock.
func chains(chain, roots []*x509.Certificate) bool {
	for i, cert := range chain {
		vouches := func(root *x509.Certificate) bool { return cert.Equal(root) || cert.CheckSignatureFrom(root) == nil }
		if slices.ContainsFunc(roots, vouches) {
			return true
		}
		if i+1 == len(chain) || cert.CheckSignatureFrom(chain[i+1]) != nil {
			break
		}
	}
	return false
}

// ParseCertificates skips what is no certificate, such as the key in the kubelet's store.
func ParseCertificates(data []byte) []*x509.Certificate {
	var found []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, cert)
		}
	}
	return found
}

// DescribeAll returns the public facts of certificates.
func DescribeAll(certs []*x509.Certificate) []facts.Certificate {
	var described []facts.Certificate
	for _, cert := range certs {
		described = append(described, probe.Describe(cert))
	}
	return described
}
