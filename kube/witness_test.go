package kube

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"

	"kdoctor/internal/facts"
)

// issue makes a client certificate, or without an issuer a CA.
func issue(t *testing.T, issuer *tls.Certificate, name string, changes ...func(*x509.Certificate)) *tls.Certificate {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	for _, change := range changes {
		change(template)
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: leaf, PrivateKey: private}
}

func TestAWitnessVouchesOnlyForWhatItsHandshakeProves(t *testing.T) {
	ca, bundled := issue(t, nil, "kubernetes"), issue(t, nil, "trusted for servers only")
	of := func(consumer string, client *tls.Certificate, changes ...func(*Kubeconfig)) Kubeconfig {
		k := Kubeconfig{Facts: facts.Kubeconfig{Client: consumer}, client: client}
		k.Cluster.Server = "https://192.0.2.11:6443"
		for _, root := range []*tls.Certificate{ca, bundled} {
			k.Cluster.CertificateAuthorityData = append(k.Cluster.CertificateAuthorityData, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Leaf.Raw})...)
		}
		for _, change := range changes {
			change(&k)
		}
		return k
	}
	node := func(changes ...func(*x509.Certificate)) Kubeconfig {
		return of(facts.KubeletName, issue(t, ca, "system:node:cp1", changes...))
	}
	edited := func(change func(*Kubeconfig)) Kubeconfig { return of(facts.KubeletName, node().client, change) }
	admin, super := of(facts.Admin, issue(t, ca, "kubernetes-admin")), of(facts.SuperAdmin, issue(t, ca, "kubernetes-super-admin"))
	witness := Witness{Kubeconfig: admin, ServerTime: time.Now()}

	for _, k := range []Kubeconfig{admin, super, node(), of(facts.Scheduler, issue(t, ca, "system:kube-scheduler"))} {
		if !witness.vouchesFor(k, []Kubeconfig{admin}) || (Witness{}).vouchesFor(k, nil) {
			t.Errorf("wrong about a sound %s", k.Facts.Client)
		}
	}
	for name, k := range map[string]Kubeconfig{
		"an expired certificate":     node(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"one not yet valid":          node(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) }),
		"a server's certificate":     node(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"one without a name":         node(func(c *x509.Certificate) { c.Subject = pkix.Name{Organization: []string{"system:nodes"}} }),
		"another CA of the bundle":   of(facts.KubeletName, issue(t, bundled, "system:node:cp1")),
		"another CA of that name":    of(facts.KubeletName, issue(t, issue(t, nil, "kubernetes"), "system:node:cp1")),
		"no usable certificate":      of(facts.KubeletName, nil),
		"another server":             edited(func(k *Kubeconfig) { k.Cluster.Server = "https://127.0.0.1:6443" }),
		"another server name":        edited(func(k *Kubeconfig) { k.Cluster.TLSServerName = "api" }),
		"a proxy":                    edited(func(k *Kubeconfig) { k.Cluster.ProxyURL = "http://proxy" }),
		"other trust":                edited(func(k *Kubeconfig) { k.Cluster.CertificateAuthorityData = nil }),
		"a token too":                edited(func(k *Kubeconfig) { k.User.Token = "abc" }),
		"a scheduler as a stranger":  of(facts.Scheduler, node().client),
		"an admin with other rights": of(facts.Admin, super.client),
		"super-admin without admin":  super,
	} {
		if witness.vouchesFor(k, nil) {
			t.Errorf("vouched for %s", name)
		}
	}
}
