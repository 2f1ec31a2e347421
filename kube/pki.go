package kube

import (
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/task"
)

// PKI reads the certificates that the kubelet and the static pods are told to use.
func (r Reader) PKI(node *facts.Node) []facts.KeyPair {
	etcdClients := node.FlagPath(facts.EtcdServer, "trusted-ca-file")
	if etcdClients == "" {
		etcdClients = node.FlagPath(facts.APIServer, "etcd-cafile")
	}
	var pairs []facts.KeyPair
	add := func(user string, source facts.Setting, certPath, keyPath, caPath string) {
		if i := slices.IndexFunc(pairs, func(p facts.KeyPair) bool { return p.Path == certPath }); i >= 0 {
			if !slices.Contains(pairs[i].UsedBy, user) {
				pairs[i].UsedBy = append(pairs[i].UsedBy, user)
			}
		} else if certPath != "" {
			pairs = append(pairs, facts.KeyPair{File: facts.File{Path: certPath}, Key: facts.File{Path: keyPath}, CAPath: caPath, UsedBy: []string{user}, Source: source})
		}
	}
	for _, use := range []struct{ component, cert, key, ca string }{
		{facts.ControllerManager, "cluster-signing-cert-file", "cluster-signing-key-file", ""},
		{facts.APIServer, "client-ca-file", "", ""},
		{facts.APIServer, "requestheader-client-ca-file", "", ""},
		{facts.APIServer, "etcd-cafile", "", ""},
		{facts.EtcdServer, "trusted-ca-file", "", ""},
		{facts.APIServer, "tls-cert-file", "tls-private-key-file", node.ClusterCAPath()},
		{facts.APIServer, "kubelet-client-certificate", "kubelet-client-key", node.ClusterCAPath()},
		{facts.APIServer, "etcd-certfile", "etcd-keyfile", etcdClients},
		{facts.APIServer, "proxy-client-cert-file", "proxy-client-key-file", node.FlagPath(facts.APIServer, "requestheader-client-ca-file")},
		{facts.EtcdServer, "cert-file", "key-file", node.FlagPath(facts.APIServer, "etcd-cafile")},
		{facts.EtcdServer, "peer-cert-file", "peer-key-file", node.FlagPath(facts.EtcdServer, "peer-trusted-ca-file")},
		{facts.Scheduler, "tls-cert-file", "tls-private-key-file", ""},
		{facts.ControllerManager, "tls-cert-file", "tls-private-key-file", ""},
	} {
		if manifest := node.Manifest(use.component); manifest != nil {
			source, _ := manifest.Flags.Get(use.cert)
			add(use.component, source, node.FlagPath(use.component, use.cert), node.FlagPath(use.component, use.key), use.ca)
		}
	}
	if check := filepath.Dir(etcdClients) + "/healthcheck-client"; etcdClients != "" && r.FS.Stat(check+".crt").OK() {
		add("kubeadm", facts.Setting{}, check+".crt", check+".key", etcdClients)
	}
	settings := node.Kubelet.Settings
	if source, ok := settings.Get("authentication.x509.clientCAFile"); ok {
		add(facts.KubeletName, source, source.Value, "", "")
	}
	if source, ok := settings.Get("tlsCertFile"); ok {
		add(facts.KubeletName, source, source.Value, settings.Value("tlsPrivateKeyFile"), "")
	}
	// The kubelet prefers this store to the certificate in its kubeconfig.
	if store := settings.Value("cert-dir") + "/kubelet-client-current.pem"; r.FS.Stat(store).OK() {
		add(facts.KubeletName, facts.Setting{}, store, store, node.ClusterCAPath())
	}
	if store := settings.Value("cert-dir") + "/kubelet-server-current.pem"; settings.Value("serverTLSBootstrap") == "true" && r.FS.Stat(store).OK() {
		add(facts.KubeletName, facts.Setting{}, store, store, "")
	}
	return task.Map(pairs, func(named facts.KeyPair) facts.KeyPair {
		pair := r.KeyPair(named.Path, named.Key.Path, named.CAPath)
		pair.UsedBy, pair.Source = named.UsedBy, named.Source
		return pair
	})
}

// KeyPair reads a certificate, and checks it against its key and its CA where those are named.
func (r Reader) KeyPair(certPath, keyPath, caPath string) facts.KeyPair {
	certData, certFile := r.FS.Read(certPath)
	var keyData []byte
	var keyFile facts.File
	if keyPath != "" {
		keyData, keyFile = r.FS.Read(keyPath)
	}
	pair, _ := describePair(certData, certFile, keyData, keyFile)
	r.addIssuer(&pair, certData, caPath)
	return pair
}

// Authorities returns the certificates in a CA file.
func (r Reader) Authorities(path string) []facts.Certificate {
	data, _ := r.FS.Read(path)
	return describeAll(parseCertificates(data))
}

// SigningKeyFits reports whether the API server can verify the service account tokens that it signs.
func (r Reader) SigningKeyFits(node *facts.Node) facts.Fact[bool] {
	data, _ := r.FS.Read(node.FlagPath(facts.APIServer, "service-account-signing-key-file"))
	private, err := keyutil.ParsePrivateKeyPEM(data)
	signer, ok := private.(crypto.Signer)
	if err != nil || !ok {
		return facts.Fact[bool]{}
	}
	manifest := node.Manifest(facts.APIServer)
	var fits facts.Fact[bool]
	for _, flag := range manifest.Flags {
		if flag.Name != "service-account-key-file" {
			continue
		}
		path, _ := hostPath(manifest.Mounts, flag.Value)
		data, _ := r.FS.Read(path)
		keys, _ := keyutil.ParsePublicKeysPEM(data)
		for _, key := range keys {
			public, ok := key.(interface{ Equal(crypto.PublicKey) bool })
			fits = facts.Known(fits.Value || ok && public.Equal(signer.Public()))
		}
	}
	return fits
}

// SigningKey returns a hash of the public keys with which the API server verifies tokens, or "".
func (r Reader) SigningKey(node *facts.Node) string {
	data, _ := r.FS.Read(node.FlagPath(facts.APIServer, "service-account-key-file"))
	keys, err := keyutil.ParsePublicKeysPEM(data)
	if err != nil {
		return ""
	}
	encoded, _ := x509.MarshalPKIXPublicKey(keys[0])
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

func describePair(certData []byte, certFile facts.File, keyData []byte, keyFile facts.File) (pair facts.KeyPair, usable *tls.Certificate) {
	pair = facts.KeyPair{File: certFile, Key: keyFile}
	chain := parseCertificates(certData)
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

func (r Reader) addIssuer(pair *facts.KeyPair, certData []byte, caPath string) {
	if caPath == "" || !pair.OK() {
		return
	}
	caData, _ := r.FS.Read(caPath)
	pair.CAPath, pair.CAKey = caPath, r.FS.Stat(strings.TrimSuffix(caPath, ".crt")+".key").OK()
	if roots := parseCertificates(caData); len(roots) > 0 {
		pair.Chains = facts.Known(chains(parseCertificates(certData), roots))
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

func parseCertificates(data []byte) []*x509.Certificate {
	var found []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); block.Type == "CERTIFICATE" && err == nil {
			found = append(found, cert)
		}
	}
	return found
}

func describeAll(certs []*x509.Certificate) []facts.Certificate {
	var described []facts.Certificate
	for _, cert := range certs {
		described = append(described, probe.Describe(cert))
	}
	return described
}
