package reissue

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheNewCertificateIsLikeTheOld(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	caKey := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, IsCA: true, NotBefore: now.Add(-1000*day - time.Hour)}
	caPEM := encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)))
	keyPEM := encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(caKey)))

	for want, old := range map[string]struct {
		key        crypto.Signer
		start, end time.Time
	}{
		"RSA-3072, valid for 3650 days": {must(rsa.GenerateKey(rand.Reader, 3072)), now.Add(-10 * year), now},
		"Ed25519, valid for 24 hours":   {ed25519.NewKeyFromSeed(make([]byte, 32)), now.Add(-day), now},
		// As older kubeadm leaves it after two renewals.
		"ECDSA P-256, valid for 365 days": {caKey, ca.NotBefore, now},
	} {
		leaf := &x509.Certificate{
			NotBefore: old.start, NotAfter: old.end,
			DNSNames: []string{"old"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		leafPEM := encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, ca, old.key.Public(), caKey)))
		pair := must(must(Load(leafPEM, caPEM, keyPEM)).Reissue(now, []string{"new", "192.0.2.1"}))
		renewed := must(Load(pair.Cert, caPEM, keyPEM))
		if got := renewed.Policy(now); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		cert := renewed.cert
		if got := fmt.Sprint(cert.DNSNames, cert.IPAddresses); got != "[new] [192.0.2.1]" || len(cert.ExtKeyUsage) != 1 {
			t.Errorf("%s: got the names %s and the usages %v", want, got, cert.ExtKeyUsage)
		}
	}
}
