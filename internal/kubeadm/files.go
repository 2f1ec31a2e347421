package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// Certificate issues a leaf certificate and its key, from the CA that is on the node.
func (c *Config) Certificate(ctx context.Context, leaf release.Leaf) (cert, key []byte, err error) {
	needed := map[string][]string{
		"apiserver": {
			"apiServer.certSANs", "controlPlaneEndpoint", "localAPIEndpoint", "networking.serviceSubnet", "networking.dnsDomain",
		},
		"etcd/server": {"etcd.local.serverCertSANs", "localAPIEndpoint"},
		"etcd/peer":   {"etcd.local.peerCertSANs", "localAPIEndpoint"},
	}[leaf.Name]
	if err := c.need(append(needed, "encryptionAlgorithm")...); err != nil {
		return nil, nil, err
	}
	dir := c.certificatesDir() + "/"
	err = c.inScratch(func(s scratch) error {
		if err := s.copy(dir+leaf.CA+".crt", dir+leaf.CA+".key"); err != nil {
			return err
		}
		if err := s.run(ctx, "certs "+strings.ReplaceAll(leaf.Name, "/", "-")); err != nil {
			return err
		}
		cert, _ = s.read(dir + leaf.Name + ".crt")
		key, _ = s.read(dir + leaf.Name + ".key")
		if cert == nil || key == nil {
			return fmt.Errorf("kubeadm does not issue %s from %s", leaf.Name+".crt", c.Source())
		}
		return nil
	})
	return cert, key, err
}

// Kubeconfig generates one of a control plane's kubeconfigs, such as scheduler.
func (c *Config) Kubeconfig(ctx context.Context, name string) (data []byte, err error) {
	needed := []string{"localAPIEndpoint", "encryptionAlgorithm"}
	if name != "scheduler" && name != "controller-manager" {
		needed = append(needed, "controlPlaneEndpoint")
	}
	if err := c.need(needed...); err != nil {
		return nil, err
	}
	err = c.inScratch(func(s scratch) error {
		if err := s.copy(c.certificatesDir()+"/ca.crt", c.certificatesDir()+"/ca.key"); err != nil {
			return err
		}
		if err := s.run(ctx, "kubeconfig "+name); err != nil {
			return err
		}
		data, err = s.read(facts.KubernetesDir + "/" + name + ".conf")
		return err
	})
	return data, err
}

// Finalize returns a kubelet.conf that names the certificate which the kubelet rotates, and no longer embeds one.
func (c *Config) Finalize(ctx context.Context, kubeconfig []byte) (data []byte, err error) {
	const path = facts.KubernetesDir + "/kubelet.conf"
	err = c.inScratch(func(s scratch) error {
		if err := errors.Join(s.write(path, kubeconfig), s.copy(c.node.KubeletClientStore())); err != nil {
			return err
		}
		if err := s.run(ctx, "kubelet-finalize all"); err != nil {
			return err
		}
		data, err = s.read(path)
		return err
	})
	return data, err
}

// KubeletFile generates one of the files in /var/lib/kubelet. It returns nil if this kubeadm writes no such file.
func (c *Config) KubeletFile(ctx context.Context, path string) (data []byte, err error) {
	switch path {
	case facts.KubeletFlagsFile:
		if text, _, found := c.kubeletFlags(); found {
			return fmt.Appendf(nil, "%s=%q\n", FlagsVariable, text), nil
		}
		err = c.need(extraKubeletArgs, clusterKind)
	case facts.KubeletConfigFile:
		err = c.need(kubeletKind)
	}
	if err := cmp.Or(err, c.need(criSocket)); err != nil {
		return nil, err
	}
	own := *c
	// kubeadm adds this if it finds the service running, which it cannot ask from the scratch directory.
	if c.kubelet != nil && c.kubelet.get("resolvConf") == nil && c.fs.Stat(resolvedFile).OK() {
		own.kubelet = c.kubelet.clone()
		own.kubelet.set("resolvConf", resolvedFile, "")
	}
	err = own.inScratch(func(s scratch) error {
		if err := s.run(ctx, "kubelet-start"); err != nil {
			return err
		}
		data, _ = s.read(path)
		return nil
	})
	return data, err
}
