package facts

import (
	"slices"
	"time"
)

// Kubeconfig is the current context of a kubeconfig, as one client uses it.
type Kubeconfig struct {
	File
	Client      string              `json:"consumer,omitzero"`
	Owner       string              `json:"owner,omitzero"` // the login, for a user's own file
	Contexts    int                 `json:"contexts,omitzero"`
	Server      Setting             `json:"server,omitzero"`
	CA          Fact[[]Certificate] `json:"ca,omitzero"`
	ClientCert  *KeyPair            `json:"client,omitzero"`
	Credentials string              `json:"credentials,omitzero"` // certificate, token, plugin, or "" for none
	Probe       Probe               `json:"probe,omitzero"`
	// Alternatives lists other servers named on this node that were verified against this file's CA.
	Alternatives []string   `json:"alternatives,omitzero"`
	ClusterAdmin Fact[bool] `json:"clusterAdmin,omitzero"`
}

// The kinds of Kubeconfig.Credentials.
const (
	ByCertificate = "certificate"
	ByToken       = "token"
	ByPlugin      = "plugin"
)

// Certificate is the public facts of an X.509 certificate.
type Certificate struct {
	CommonName  string    `json:"commonName,omitzero"`
	Groups      []string  `json:"groups,omitzero"`
	Issuer      string    `json:"issuer,omitzero"`
	Fingerprint string    `json:"fingerprint,omitzero"`
	Names       []string  `json:"names,omitzero"`
	NotBefore   time.Time `json:"notBefore,omitzero"`
	NotAfter    time.Time `json:"notAfter,omitzero"`
	IsCA        bool      `json:"isCA,omitzero"`
}

// KeyPair is a certificate, with whether its key and its issuer fit.
type KeyPair struct {
	File
	Certificate Certificate `json:"certificate,omitzero"`
	Key         File        `json:"key,omitzero"`
	KeyMatches  Fact[bool]  `json:"keyMatches,omitzero"`
	CAPath      string      `json:"caPath,omitzero"`
	Chains      Fact[bool]  `json:"chains,omitzero"`
	CAKey       bool        `json:"caKey,omitzero"` // the issuer's key is on this machine
	UsedBy      []string    `json:"usedBy,omitzero"`
	Source      Setting     `json:"source,omitzero"`
}

// ShareKey reports whether two lists of certificates have a public key in common.
func ShareKey(some, others []Certificate) bool {
	return slices.ContainsFunc(some, func(a Certificate) bool {
		return slices.ContainsFunc(others, func(b Certificate) bool { return a.Fingerprint == b.Fingerprint })
	})
}

// CertificateRequest is a CertificateSigningRequest for which no certificate was issued.
type CertificateRequest struct {
	Name     string `json:"name,omitzero"`
	Approved bool   `json:"approved,omitzero"`
	Denied   bool   `json:"denied,omitzero"`
}

// RotationOverdue reports whether a kubelet should have replaced the certificate by now. It does so at 70 to 90
// percent of the lifetime. Source: util/certificate/certificate_manager.go in kubernetes/client-go.
func (c Certificate) RotationOverdue(now time.Time) bool {
	const timeToIssue = time.Minute
	lifetime := c.NotAfter.Sub(c.NotBefore)
	return lifetime > 0 && c.NotAfter.Sub(now) < lifetime/10-timeToIssue
}
