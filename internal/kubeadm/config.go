// Package kubeadm recovers the configuration that a node was set up with, and has the node's own kubeadm generate
// files and objects from it. It changes nothing: kubeadm runs in a scratch directory, against a stand-in for the API.
package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// Config is a node's kubeadm configuration. It may hold secrets.
type Config struct {
	fs      rootfs.FS
	node    *facts.Node
	store   *Store
	version string // kubeadm's

	init, cluster  *document
	kubelet, proxy *document // nil if there is none

	given   given
	pods    map[string]*lastPod // by component
	gaps    []gap
	pending func(path string) []byte // nil, or see WithPending
}

// WithPending returns a configuration that also sees files which are yet to be written, such as a rebuilt ca.crt.
func (c *Config) WithPending(pending func(path string) []byte) *Config {
	copied := *c
	copied.pending = pending
	return &copied
}

func (c *Config) readFile(path string) ([]byte, error) {
	if c.pending != nil && c.pending(path) != nil {
		return c.pending(path), nil
	}
	data, file := c.fs.Read(path)
	if !file.OK() {
		return nil, fmt.Errorf("it takes %s, which cannot be read: %s", path, cmp.Or(file.Error, "no such file"))
	}
	return data, nil
}

// gap is a field whose value is not known.
type gap struct{ field, why string }

// Recover takes each part from the first source that has it: the given file, if any; what the cluster has recorded;
// and the node's own files.
func Recover(ctx context.Context, fs rootfs.FS, node *facts.Node, store *Store, file string) (*Config, error) {
	if node.Kubeadm.Path == "" {
		return nil, errors.New("kubeadm is not installed")
	}
	output, err := proc.Output(ctx, node.Kubeadm.Path, "version", "-o", "short")
	if err != nil {
		return nil, fmt.Errorf("%s does not run: %w", node.Kubeadm.Path, err)
	}
	c := &Config{fs: fs, node: node, store: store, version: redact.Line(string(output))}
	c.init = newDocument(initKind)
	c.findPods(ctx)
	c.recoverEndpoint()
	c.recoverRegistration(ctx)
	if file != "" {
		if err := c.readGiven(file); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	c.recoverKubelet(ctx)
	c.recoverProxy(ctx)
	return c, c.recoverCluster(ctx)
}

func (c *Config) minor() int { return release.Minor(c.version) }

func (c *Config) apiVersion() string { return release.KubeadmAPI(c.minor()) }

func (c *Config) documents() []*document {
	all := []*document{c.init, c.cluster, c.kubelet, c.proxy}
	return slices.DeleteFunc(all, func(d *document) bool { return d == nil })
}

func (c *Config) miss(field, format string, args ...any) {
	c.gaps = append(c.gaps, gap{field: field, why: fmt.Sprintf(format, args...)})
}

// need returns an error if one of these fields, or a part of one, is not known.
func (c *Config) need(fields ...string) error {
	var missing []string
	for _, g := range c.gaps {
		isNeeded := func(field string) bool { return g.field == field || strings.HasPrefix(g.field, field+".") }
		if slices.ContainsFunc(fields, isNeeded) {
			missing = append(missing, g.field+" ("+g.why+")")
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("kdoctor cannot recover %s, and does not guess. %s", strings.Join(missing, " and "), askForConfig)
}

const askForConfig = "Add --config with the file that this node was set up with. Without one, complete the file that this writes: " +
	"kdoctor kubeadm-config >kubeadm-config.yaml"

// certificatesDir returns where kubeadm keeps the cluster's certificates.
func (c *Config) certificatesDir() string {
	return cmp.Or(c.cluster.text("certificatesDir"), facts.KubernetesDir+"/pki")
}

// Source says where the cluster's settings came from.
func (c *Config) Source() string { return c.cluster.source }
