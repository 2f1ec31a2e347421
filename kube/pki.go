package kube

import (
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// certificateUse is a certificate that something on the node is told to use.
type certificateUse struct {
	cert, key, ca string // paths on the host; the key and the CA may be unknown
	source        facts.Setting
	users         []string
}

// certificateUses holds each certificate once, as its first user names it.
type certificateUses []certificateUse

func (all *certificateUses) add(user string, use certificateUse) {
	if use.cert == "" {
		return
	}
	i := slices.IndexFunc(*all, func(known certificateUse) bool { return known.cert == use.cert })
	if i < 0 {
		i = len(*all)
		*all = append(*all, use)
	}
	if known := &(*all)[i]; !slices.Contains(known.users, user) {
		known.users = append(known.users, user)
	}
}

// pki reads the certificates that the kubelet and the static pods are told to use.
func (r reader) pki(node *facts.Node) []facts.KeyPair {
	var uses certificateUses
	r.addStaticPodCertificates(&uses, node)
	r.addKubeletCertificates(&uses, node)
	return task.Map(uses, r.keyPair)
}

func (r reader) addStaticPodCertificates(uses *certificateUses, node *facts.Node) {
	add := func(component, certFlag, keyFlag, ca string) {
		manifest := node.Manifest(component)
		if manifest == nil {
			return
		}
		source, _ := manifest.Flags.Get(certFlag)
		cert := node.FlagPath(component, certFlag)
		key := node.FlagPath(component, keyFlag)
		uses.add(component, certificateUse{cert: cert, key: key, ca: ca, source: source})
	}
	// A certificate is checked against the CA that the other end of its connection trusts.
	clusterCA := node.ClusterCAPath()
	servingCA := cmp.Or(node.FlagPath(facts.ControllerManager, "root-ca-file"), clusterCA) // which pods are given
	kubeletClientCA := cmp.Or(node.Kubelet.Settings.Value("authentication.x509.clientCAFile"), clusterCA)
	frontProxyCA := node.FlagPath(facts.APIServer, "requestheader-client-ca-file")
	etcdServerCA := node.FlagPath(facts.APIServer, "etcd-cafile")
	etcdPeerCA := node.FlagPath(facts.EtcdServer, "peer-trusted-ca-file")
	etcdClientCA := node.FlagPath(facts.EtcdServer, "trusted-ca-file")
	if etcdClientCA == "" { // external etcd
		etcdClientCA = etcdServerCA
	}
	if node.Role == facts.RoleEtcd { // its clients are elsewhere, and kubeadm uses one CA for both directions
		etcdServerCA = etcdClientCA
	}

	// The controller-manager comes first, since only it names the cluster CA's key.
	add(facts.ControllerManager, "cluster-signing-cert-file", "cluster-signing-key-file", "")
	add(facts.ControllerManager, "root-ca-file", "", "")
	add(facts.APIServer, "client-ca-file", "", "")
	add(facts.APIServer, "requestheader-client-ca-file", "", "")
	add(facts.APIServer, "etcd-cafile", "", "")
	add(facts.EtcdServer, "trusted-ca-file", "", "")
	add(facts.APIServer, "tls-cert-file", "tls-private-key-file", servingCA)
	add(facts.APIServer, "kubelet-client-certificate", "kubelet-client-key", kubeletClientCA)
	add(facts.APIServer, "etcd-certfile", "etcd-keyfile", etcdClientCA)
	add(facts.APIServer, "proxy-client-cert-file", "proxy-client-key-file", frontProxyCA)
	add(facts.EtcdServer, "cert-file", "key-file", etcdServerCA)
	add(facts.EtcdServer, "peer-cert-file", "peer-key-file", etcdPeerCA)
	add(facts.Scheduler, "tls-cert-file", "tls-private-key-file", "")
	add(facts.ControllerManager, "tls-cert-file", "tls-private-key-file", "")

	// No flag names this one, but it expires with the rest.
	healthcheck := filepath.Dir(etcdClientCA) + "/healthcheck-client"
	if etcdClientCA != "" && r.FS.Stat(healthcheck+".crt").OK() {
		uses.add("kubeadm", certificateUse{cert: healthcheck + ".crt", key: healthcheck + ".key", ca: etcdClientCA})
	}
}

func (r reader) addKubeletCertificates(uses *certificateUses, node *facts.Node) {
	settings := node.Kubelet.Settings
	if source, ok := settings.Get("authentication.x509.clientCAFile"); ok {
		uses.add(facts.KubeletName, certificateUse{cert: source.Value, source: source})
	}
	if source, ok := settings.Get("tlsCertFile"); ok {
		key := settings.Value("tlsPrivateKeyFile")
		uses.add(facts.KubeletName, certificateUse{cert: source.Value, key: key, source: source})
	}
	// The kubelet prefers this store to the certificate in its kubeconfig.
	clientStore := node.KubeletClientStore()
	if r.FS.Stat(clientStore).OK() {
		uses.add(facts.KubeletName, certificateUse{cert: clientStore, key: clientStore, ca: node.ClusterCAPath()})
	}
	serverStore := settings.Value("cert-dir") + "/kubelet-server-current.pem"
	if settings.IsTrue("serverTLSBootstrap") && r.FS.Stat(serverStore).OK() {
		uses.add(facts.KubeletName, certificateUse{cert: serverStore, key: serverStore})
	}
}

// keyPair reads a certificate, and checks it against its key and its CA where those are known.
func (r reader) keyPair(use certificateUse) facts.KeyPair {
	certData, certFile := r.FS.Read(use.cert)
	var keyData []byte
	var keyFile facts.File
	if use.key != "" {
		keyData, keyFile = r.FS.Read(use.key)
	}
	pair, _ := kubeconfig.DescribePair(certData, certFile, keyData, keyFile)
	kubeconfig.AddIssuer(r.FS, &pair, certData, use.ca)
	pair.UsedBy = use.users
	pair.Source = use.source
	return pair
}

// signingKeyFits reports whether the API server can verify the service account tokens that it signs.
func (r reader) signingKeyFits(node *facts.Node) facts.Fact[bool] {
	data, _ := r.FS.Read(node.FlagPath(facts.APIServer, "service-account-signing-key-file"))
	private, err := keyutil.ParsePrivateKeyPEM(data)
	signer, ok := private.(crypto.Signer)
	if err != nil || !ok {
		return facts.Fact[bool]{}
	}
	keys := r.verificationKeys(node.Manifest(facts.APIServer))
	if len(keys) == 0 {
		return facts.Fact[bool]{}
	}
	return facts.Known(slices.ContainsFunc(keys, func(key any) bool {
		public, ok := key.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	}))
}

// verificationKeys reads every --service-account-key-file: the flag is repeated during a key rotation.
func (r reader) verificationKeys(apiServer *facts.Manifest) []any {
	var all []any
	for _, flag := range apiServer.Flags {
		if flag.Name != "service-account-key-file" {
			continue
		}
		path, _ := facts.HostPath(apiServer.Mounts, flag.Value)
		data, _ := r.FS.Read(path)
		keys, _ := keyutil.ParsePublicKeysPEM(data) // a missing file is a finding of its own
		all = append(all, keys...)
	}
	return all
}

// signingKeyHash lets control planes be compared by the key with which they verify tokens. It may be "".
func (r reader) signingKeyHash(node *facts.Node) string {
	data, _ := r.FS.Read(node.FlagPath(facts.APIServer, "service-account-key-file"))
	keys, err := keyutil.ParsePublicKeysPEM(data)
	if err != nil {
		return ""
	}
	encoded, _ := x509.MarshalPKIXPublicKey(keys[0])
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

// RotationOverdue reports whether the certificate in the kubelet's kubeconfig should have been replaced by now.
func RotationOverdue(node *facts.Node, now time.Time) bool {
	k := node.Kubeconfig(facts.KubeletName)
	return k != nil && k.ClientCert != nil && k.ClientCert.Certificate.RotationOverdue(now)
}
