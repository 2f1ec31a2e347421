package host

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
)

// trustSystem verifies a server against the machine's CAs, as a nil RootCAs would. Parsing all of
// them takes a tenth of a whole check, so the few that the chain names get the first try.
func (r Reader) trustSystem(host string) *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		options := x509.VerifyOptions{DNSName: host, Roots: r.issuersOf(chain), Intermediates: x509.NewCertPool()}
		for _, cert := range chain[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := chain[0].Verify(options)
		if options.Roots = nil; err != nil {
			_, err = chain[0].Verify(options)
		}
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}}
}

func (r Reader) issuersOf(chain []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	if os.Getenv("SSL_CERT_FILE") != "" {
		return pool
	}
	bundle, file := r.FS.Read("/etc/ssl/certs/ca-certificates.crt")
	if !file.OK() {
		bundle, _ = r.FS.Read("/etc/pki/tls/certs/ca-bundle.crt")
	}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if slices.ContainsFunc(chain, func(cert *x509.Certificate) bool { return bytes.Contains(block.Bytes, cert.RawIssuer) }) {
			pool.AppendCertsFromPEM(pem.EncodeToMemory(block))
		}
	}
	return pool
}
