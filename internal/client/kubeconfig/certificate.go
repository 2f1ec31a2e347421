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

func DescribePair(certData []byte, certFile facts.File, keyData []byte, keyFile facts.File) (pair facts.KeyPair, usable *tls.Certificate) {
	pair = facts.KeyPair{File: certFile, Key: keyFile}
	chain := ParseCertificates(certData)
	if len(chain) == 0 {
		if pair.OK() {
			pair.Outcome = facts.Outcome{State: facts.Invalid, Error: "holds no PEM certificate"}
		}
		return pair, nil
	}
	pair.Certificate = probe.Describe(chain[0])
	if keyFile.OK() {
		parsed, err := tls.X509KeyPair(certData, keyData)
		if pair.KeyMatches = facts.Known(err == nil); err == nil {
			usable = &parsed
		} else if !strings.Contains(err.Error(), "does not match") {
			pair.Key.Outcome, pair.KeyMatches = facts.Outcome{State: facts.Invalid, Error: "holds no usable private key"}, facts.Fact[bool]{}
		}
	}
	return pair, usable
}

func AddIssuer(fs rootfs.FS, pair *facts.KeyPair, certData []byte, caPath string) {
	if caPath == "" || !pair.OK() {
		return
	}
	caData, _ := fs.Read(caPath)
	pair.CAPath, pair.CAKey = caPath, fs.Stat(strings.TrimSuffix(caPath, ".crt")+".key").OK()
	if roots := ParseCertificates(caData); len(roots) > 0 {
		pair.Chains = facts.Known(chains(ParseCertificates(certData), roots))
	}
}

// chains follows signatures only. Dates are judged apart, against the snapshot's clock.
func chains(chain, roots []*x509.Certificate) bool {
	for i, cert := range chain {
		if slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return cert.Equal(root) || cert.CheckSignatureFrom(root) == nil }) {
			return true
		}
		if i+1 == len(chain) || cert.CheckSignatureFrom(chain[i+1]) != nil {
			break
		}
	}
	return false
}

func ParseCertificates(data []byte) []*x509.Certificate {
	var found []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); block.Type == "CERTIFICATE" && err == nil {
			found = append(found, cert)
		}
	}
	return found
}

func DescribeAll(certs []*x509.Certificate) []facts.Certificate {
	var described []facts.Certificate
	for _, cert := range certs {
		described = append(described, probe.Describe(cert))
	}
	return described
}
