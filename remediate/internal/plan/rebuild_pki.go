package plan

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
	"kdoctor/remediate/internal/step"
)

// rebuildPKI never makes a new CA or service account key. Nothing that the old one signed would be valid.
func (p *planner) rebuildPKI(ctx context.Context, path string) error {
	dir := p.node.CertificatesDir()
	if path == "" {
		return p.rebuildUnread(ctx, dir)
	}
	if !p.isLost(path) {
		return fmt.Errorf("%s is neither missing nor empty. Correct it, or move it away", path)
	}
	var data []byte
	var err error
	mode := uint32(publicMode)
	switch strings.TrimPrefix(path, dir+"/") {
	case "ca.crt":
		data, err = p.copyOfClusterCA(dir)
	case "front-proxy-ca.crt":
		data, err = p.copyOfFrontProxyCA(ctx, dir)
	case "sa.pub":
		data, err = p.publicHalf(dir + "/sa.key")
		mode = privateMode
	default:
		return p.rebuildLeaf(ctx, dir, path)
	}
	if err != nil {
		return err
	}
	return errors.Join(p.create(path, "", mode, data), p.restartReaders(path))
}

// rebuildUnread is for the files that only kubeadm reads, so that no check misses them.
func (p *planner) rebuildUnread(ctx context.Context, dir string) error {
	authorities := []string{"front-proxy-ca"}
	hasEtcd := p.node.Manifest(facts.EtcdServer) != nil
	if hasEtcd {
		authorities = append(authorities, "etcd/ca")
	}
	for _, name := range authorities {
		if key := dir + "/" + name + ".key"; p.isLost(key) {
			p.note("%s is not here. The key of a CA cannot be rebuilt: unless you keep it elsewhere, copy it from "+
				"another control plane or from a backup.", key)
		}
	}
	for _, path := range []string{dir + "/etcd/healthcheck-client.crt", dir + "/etcd/healthcheck-client.key"} {
		if hasEtcd && p.isLost(path) && !p.isLost(dir+"/etcd/ca.key") {
			return p.rebuildLeaf(ctx, dir, path)
		}
	}
	return nil
}

func (p *planner) rebuildLeaf(ctx context.Context, dir, path string) error {
	leaf, _ := release.LeafAt(dir, path)
	certPath, keyPath := dir+"/"+leaf.Name+".crt", dir+"/"+leaf.Name+".key"
	if p.files.Pending(certPath) != nil { // both files of the pair were lost
		return nil
	}
	// A certificate that is left has the names and the policy, also those that the configuration lacks.
	if !p.isLost(certPath) {
		issuance, err := step.NewIssuance(p.FS, dir+"/"+leaf.CA+".crt", certPath, keyPath)
		if err != nil {
			return err
		}
		p.add(step.Editing, issuance)
		return p.restartReaders(certPath)
	}
	config, err := p.config()
	if err != nil {
		return err
	}
	cert, key, err := config.Certificate(ctx, leaf)
	if err != nil {
		return err
	}
	return errors.Join(p.create(certPath, "", publicMode, cert), p.create(keyPath, "", privateMode, key), p.restartReaders(certPath))
}

// restartReaders restarts whatever is configured to read a file, and is down.
func (p *planner) restartReaders(path string) error {
	var errs []error
	for _, component := range p.node.Components {
		manifest := p.node.Manifest(component.Name)
		if slices.ContainsFunc(manifest.Paths, func(flag facts.PathFlag) bool { return flag.Host.Path == path }) {
			errs = append(errs, p.restartIfDown(component.Name))
		}
	}
	if p.node.Kubelet.Settings.Value("authentication.x509.clientCAFile") == path {
		errs = append(errs, p.restartIfDown(facts.KubeletName))
	}
	return errors.Join(errs...)
}

// copyOfClusterCA takes the CA from a kubeconfig. A node without the CA's key has only the word of its API server.
func (p *planner) copyOfClusterCA(dir string) ([]byte, error) {
	hasKey := !p.isLost(dir + "/ca.key")
	for _, k := range p.node.Kubeconfigs {
		loaded := kubeconfig.Load(p.FS, kubeconfig.Source{Paths: []string{k.Path}})
		ca := loaded.Cluster.CertificateAuthorityData
		isProven := p.hasKeyOf(ca, dir+"/ca.key") || !hasKey && k.Probe.OK() && len(ca) > 0
		if k.Client != facts.LoginUser && isProven {
			p.note("ca.crt is taken from %s.", k.Path)
			return ca, nil
		}
	}
	if hasKey {
		return nil, errors.New("no kubeconfig on this node embeds the certificate of ca.key. Copy ca.crt from another node")
	}
	return nil, errors.New("ca.key is not here, and no kubeconfig has just verified an API server. Copy ca.crt from another node")
}

// copyOfFrontProxyCA takes the one that the API server publishes for aggregated APIs.
func (p *planner) copyOfFrontProxyCA(ctx context.Context, dir string) ([]byte, error) {
	text, source, err := p.Store().ConfigMapKey(ctx, "extension-apiserver-authentication", "requestheader-client-ca-file")
	if err != nil {
		return nil, fmt.Errorf("its copy in %s cannot be read: %w", source, err)
	}
	if !p.hasKeyOf([]byte(text), dir+"/front-proxy-ca.key") {
		return nil, fmt.Errorf("its copy in %s is not the certificate of front-proxy-ca.key", source)
	}
	p.note("front-proxy-ca.crt is taken from %s.", source)
	return []byte(text), nil
}

func (p *planner) signer(path string) (crypto.Signer, bool) {
	data, _ := p.FS.Read(path)
	key, _ := keyutil.ParsePrivateKeyPEM(data)
	signer, ok := key.(crypto.Signer)
	return signer, ok
}

// hasKeyOf reports whether a file has the key of one of some CAs.
func (p *planner) hasKeyOf(bundle []byte, keyPath string) bool {
	signer, ok := p.signer(keyPath)
	return ok && slices.ContainsFunc(kubeconfig.ParseCertificates(bundle), func(ca *x509.Certificate) bool {
		return ca.IsCA && signer.Public().(interface{ Equal(crypto.PublicKey) bool }).Equal(ca.PublicKey)
	})
}

func (p *planner) publicHalf(keyPath string) ([]byte, error) {
	signer, ok := p.signer(keyPath)
	if !ok {
		return nil, fmt.Errorf("%s cannot be read either. Copy both from another control plane or from a backup", filepath.Base(keyPath))
	}
	der, err := x509.MarshalPKIXPublicKey(signer.Public())
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: der}), err
}
