// Package reissue makes a new certificate in the image of an old one: the same subject, usages, key
// algorithm, key size and lifetime, from the same CA.
//
// kubeadm cannot do that. It takes the algorithm and the lifetime from its configuration, and before
// 1.31 it has no setting for the lifetime or for the size of a key.
package reissue

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"

	"kdoctor/internal/client/kubeconfig"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// backdate allows for clocks that differ, as kubeadm does.
	backdate = 5 * time.Minute
	// shortestLifetime is where a policy ends. Anything shorter would be expired again before anyone looks.
	shortestLifetime = time.Hour
)

// Pair is PEM.
type Pair struct{ Cert, Key []byte }

// Original is a certificate together with the CA that signed it.
type Original struct {
	cert  *x509.Certificate
	chain []*x509.Certificate // what follows it in its file
	ca    *x509.Certificate
	caKey crypto.Signer
}

// Load takes PEM. The CA's file may be a bundle, of which the key selects one.
func Load(cert, cas, caKey []byte) (*Original, error) {
	chain := kubeconfig.ParseCertificates(cert)
	if len(chain) == 0 {
		return nil, errors.New("it contains no certificate")
	}
	if chain[0].IsCA {
		return nil, errors.New("it is a CA itself, and a new key would invalidate all that it signed")
	}
	key, _ := keyutil.ParsePrivateKeyPEM(caKey)
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("the CA's key file contains no usable private key")
	}
	public := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	for _, ca := range kubeconfig.ParseCertificates(cas) {
		if public.Equal(ca.PublicKey) && bytes.Equal(ca.RawSubject, chain[0].RawIssuer) {
			return &Original{cert: chain[0], chain: chain[1:], ca: ca, caKey: signer}, nil
		}
	}
	return nil, errors.New("the key on this machine is not that of its issuer")
}

// Policy says what the new certificate will be like.
func (o *Original) Policy(now time.Time) string {
	lifetime := o.lifetime(now)
	if lifetime < 2*day {
		return fmt.Sprintf("%s, valid for %d hours", o.algorithm(), lifetime/time.Hour)
	}
	return fmt.Sprintf("%s, valid for %d days", o.algorithm(), lifetime/day)
}

func (o *Original) algorithm() string {
	switch key := o.cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return fmt.Sprintf("RSA-%d", key.N.BitLen())
	case *ecdsa.PublicKey:
		return "ECDSA " + key.Params().Name
	}
	return o.cert.PublicKeyAlgorithm.String()
}

func (o *Original) lifetime(now time.Time) time.Duration {
	lifetime := o.cert.NotAfter.Sub(o.cert.NotBefore)
	// Older kubeadm starts a certificate when its CA starts, and ends it a year after it is issued. So the
	// lifetime seems to grow with each renewal, by an odd amount that no policy has.
	startsWithCA := o.cert.NotBefore.Equal(o.ca.NotBefore)
	isOdd := lifetime > year && lifetime%day > 2*backdate
	endsWithinYear := o.cert.NotAfter.Before(now.Add(year))
	if lifetime < shortestLifetime || startsWithCA && isOdd && endsWithinYear {
		return year + backdate
	}
	return lifetime
}

func (o *Original) newKey() (crypto.Signer, error) {
	switch old := o.cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return rsa.GenerateKey(rand.Reader, old.N.BitLen())
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(old.Curve, rand.Reader)
	case ed25519.PublicKey:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, fmt.Errorf("kdoctor cannot generate %s keys", o.algorithm())
}

// Reissue returns a new certificate and key. If names are given, they replace the DNS names and addresses.
func (o *Original) Reissue(now time.Time, names []string) (Pair, error) {
	key, err := o.newKey()
	if err != nil {
		return Pair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, o.template(now, names), o.ca, key.Public(), o.caKey)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	pair := Pair{Cert: encode("CERTIFICATE", der), Key: encode("PRIVATE KEY", keyDER)}
	for _, cert := range o.chain {
		pair.Cert = append(pair.Cert, encode("CERTIFICATE", cert.Raw)...)
	}
	return pair, nil
}

func (o *Original) template(now time.Time, names []string) *x509.Certificate {
	template := *o.cert
	template.SerialNumber = nil // CreateCertificate draws one
	template.SubjectKeyId = nil
	template.PublicKey = nil
	template.NotBefore = now.Add(-backdate)
	template.NotAfter = template.NotBefore.Add(o.lifetime(now))
	if slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1}, template.SignatureAlgorithm) {
		template.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // Kubernetes rejects SHA-1
	}
	if names == nil {
		return &template
	}
	template.DNSNames = nil
	template.IPAddresses = nil
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return &template
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
