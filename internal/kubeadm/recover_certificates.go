package kubeadm

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
)

// recoverCertificates finds the extra names of the serving certificates, and the policy for keys and lifetimes.
func (c *Config) recoverCertificates() {
	path, _ := c.flag(facts.APIServer, "service-account-key-file")
	dir := filepath.Dir(cmp.Or(path, c.node.ClusterCAPath()))
	own := []string{c.init.text(nodeName), c.init.text(advertiseAddress)}
	if c.node.Role == facts.RoleControlPlane {
		c.recoverSANs("apiServer.certSANs", dir+"/apiserver.crt", append(c.apiServerNames(), own...))
	}
	if c.pods[facts.EtcdServer] != nil {
		own = append(own, "localhost", "127.0.0.1", "::1")
		c.recoverSANs("etcd.local.serverCertSANs", dir+"/etcd/server.crt", own)
		c.recoverSANs("etcd.local.peerCertSANs", dir+"/etcd/peer.crt", own)
	}
	for _, name := range []string{"apiserver.crt", "apiserver-kubelet-client.crt", "front-proxy-client.crt", "etcd/server.crt"} {
		if leaf := c.certificate(dir + "/" + name); leaf != nil {
			c.recoverPolicy(leaf, dir+"/"+name)
			return
		}
	}
	c.miss("encryptionAlgorithm", "no certificate is left to tell it by")
}

func (c *Config) certificate(path string) *x509.Certificate {
	data, _ := c.fs.Read(path)
	chain := kubeconfig.ParseCertificates(data)
	if len(chain) == 0 {
		return nil
	}
	return chain[0]
}

// apiServerNames returns the names that kubeadm gives the API server by itself, but for the node's.
func (c *Config) apiServerNames() []string {
	const service = "kubernetes.default.svc"
	names := []string{"kubernetes", "kubernetes.default", service, service + "." + c.cluster.text("networking.dnsDomain")}
	first, _, _ := strings.Cut(c.cluster.text("networking.serviceSubnet"), ",")
	if subnet, err := netip.ParsePrefix(first); err == nil {
		names = append(names, subnet.Masked().Addr().Next().String())
	}
	endpoint := url.URL{Host: c.cluster.text("controlPlaneEndpoint")}
	return append(names, endpoint.Hostname())
}

func (c *Config) recoverSANs(field, path string, byDefault []string) {
	certificate := c.certificate(path)
	if certificate == nil {
		c.miss(field, "only %s had them", path)
		return
	}
	names := slices.Clone(certificate.DNSNames)
	for _, address := range certificate.IPAddresses {
		names = append(names, address.String())
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(byDefault, name) })
	if len(names) > 0 {
		c.cluster.set(field, asList(names), path)
	}
}

func (c *Config) recoverPolicy(leaf *x509.Certificate, source string) {
	const (
		day  = 24 * time.Hour
		year = 365 * day
	)
	algorithm := ""
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		algorithm = fmt.Sprintf("RSA-%d", key.N.BitLen())
	case *ecdsa.PublicKey:
		algorithm = "ECDSA-" + strings.ReplaceAll(key.Params().Name, "-", "")
	}
	if strings.HasSuffix(c.apiVersion(), "/v1beta3") { // which has only this gate, and no setting for the lifetime
		if strings.HasPrefix(algorithm, "ECDSA") {
			c.cluster.set("featureGates.PublicKeysECDSA", true, "the key of "+source)
		}
		return
	}
	c.cluster.fill("encryptionAlgorithm", algorithm, "the key of "+source)
	// kubeadm starts a certificate five minutes early. An older one started it with its CA, so an odd lifetime is no policy.
	lifetime := leaf.NotAfter.Sub(leaf.NotBefore) - 5*time.Minute
	if lifetime%time.Hour == 0 && lifetime != year {
		c.cluster.set("certificateValidityPeriod", lifetime.String(), source)
	}
}
