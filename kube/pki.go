package kube

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"

	"k8s.io/client-go/util/keyutil"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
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
	pair, _ := kubeconfig.DescribePair(certData, certFile, keyData, keyFile)
	kubeconfig.AddIssuer(r.FS, &pair, certData, caPath)
	return pair
}

// Authorities returns the certificates in a CA file.
func (r Reader) Authorities(path string) []facts.Certificate {
	data, _ := r.FS.Read(path)
	return kubeconfig.DescribeAll(kubeconfig.ParseCertificates(data))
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
		path, _ := facts.HostPath(manifest.Mounts, flag.Value)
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
