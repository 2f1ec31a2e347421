package step

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/safefile"
)

// StageDir is where, in a run's directory, kubeadm works on copies of a CA and its key.
const StageDir = "stage"

// Issuance has the node's kubeadm issue a certificate. kubeadm works on copies in a private
// directory, and the result is then installed like any other edit.
type Issuance struct {
	Name     string   `json:"name"` // kubeadm's, or empty for a client certificate
	CA       string   `json:"ca"`
	Cert     string   `json:"cert"`
	Key      string   `json:"key"` // the same as Cert for a kubeconfig or the kubelet's store
	User     string   `json:"user,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Names    []string `json:"names,omitempty"` // if set, a new certificate is issued for these SANs
	Node     string   `json:"node"`
	Address  string   `json:"address"`
	Services string   `json:"services,omitempty"`
	Domain   string   `json:"domain,omitempty"`

	Edits []*FileEdit `json:"edits,omitempty"` // known once kubeadm has run
}

// keyPair is PEM.
type keyPair struct{ cert, key []byte }

func (i *Issuance) describe() fix.Description {
	if i.Names == nil {
		return fix.Description{Text: "Have kubeadm renew the certificate in " + i.Cert + ", from the same CA"}
	}
	names := strings.Join(i.Names, ", ")
	return fix.Description{Text: "Have kubeadm issue " + i.Cert + " again, from the same CA, for " + names}
}

func (i *Issuance) apply(ctx context.Context, t *Target) error {
	if i.Edits == nil {
		if err := i.prepareEdits(ctx, t); err != nil {
			return err
		}
	}
	for _, edit := range i.Edits {
		if err := edit.apply(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (i *Issuance) undo(ctx context.Context, t *Target) error {
	var errs []error
	for _, edit := range slices.Backward(i.Edits) {
		errs = append(errs, edit.undo(ctx, t))
	}
	return errors.Join(errs...)
}

// prepareEdits runs kubeadm, and records the edits in the journal before any is made.
func (i *Issuance) prepareEdits(ctx context.Context, t *Target) error {
	stage := filepath.Join(t.Journal.Dir(), StageDir)
	pair, err := i.issue(ctx, t, stage)
	err = errors.Join(err, os.RemoveAll(stage))
	if err != nil {
		return err
	}
	edits, err := i.editsFor(NewDraft(t.Root), pair)
	if err != nil {
		return err
	}
	i.Edits = edits
	if err := t.Journal.Save(); err != nil {
		i.Edits = nil
		return err
	}
	return nil
}

func (i *Issuance) editsFor(draft Draft, pair keyPair) ([]*FileEdit, error) {
	if i.Cert == i.Key {
		if err := draft.Edit(i.Cert, func(data []byte) ([]byte, error) { return withCredentials(data, pair) }); err != nil {
			return nil, err
		}
		return draft.editsOf(i.Cert)
	}
	if err := draft.EditAs(i.Key, "", *safefile.Private(nil), Overwrite(pair.key)); err != nil {
		return nil, err
	}
	if err := draft.Edit(i.Cert, Overwrite(pair.cert)); err != nil {
		return nil, err
	}
	return draft.editsOf(i.Key, i.Cert)
}

// stagedNames returns where kubeadm expects a certificate and its CA, without extensions.
func (i *Issuance) stagedNames() (leaf, ca string) {
	switch i.Name {
	case "apiserver-etcd-client":
		return i.Name, "etcd/ca"
	case "front-proxy-client":
		return i.Name, "front-proxy-ca"
	}
	if name, ok := strings.CutPrefix(i.Name, "etcd-"); ok {
		return "etcd/" + name, "etcd/ca"
	}
	return i.Name, "ca"
}

// renews reports whether kubeadm takes the subject and the SANs from the old certificate.
func (i *Issuance) renews() bool { return i.Name != "" && i.Names == nil }

func (i *Issuance) kubeadmCommand() []string {
	if i.Name == "" {
		argv := []string{"kubeadm", "kubeconfig", "user", "--client-name", i.User}
		for _, group := range i.Groups {
			argv = append(argv, "--org", group)
		}
		return argv
	}
	if i.renews() {
		return []string{"kubeadm", "certs", "renew", i.Name}
	}
	return []string{"kubeadm", "init", "phase", "certs", i.Name}
}

func (i *Issuance) issue(ctx context.Context, t *Target, stage string) (keyPair, error) {
	version, err := t.Run(ctx, "kubeadm", "version", "-o", "short")
	if err != nil {
		return keyPair{}, err
	}
	if err := i.copyInputs(t, stage); err != nil {
		return keyPair{}, err
	}
	configPath := filepath.Join(stage, "kubeadm.yaml")
	if err := os.WriteFile(configPath, i.kubeadmConfig(stage, strings.TrimSpace(string(version))), 0o600); err != nil {
		return keyPair{}, err
	}
	output, err := t.Run(ctx, append(i.kubeadmCommand(), "--config", configPath)...)
	if err != nil {
		return keyPair{}, err
	}
	if i.Name == "" {
		return credentialsIn(output)
	}
	leaf, _ := i.stagedNames()
	cert, certErr := os.ReadFile(filepath.Join(stage, leaf+".crt"))
	key, keyErr := os.ReadFile(filepath.Join(stage, leaf+".key"))
	return keyPair{cert: cert, key: key}, errors.Join(certErr, keyErr)
}

// copyInputs lays out the stage as kubeadm expects a certificates directory.
func (i *Issuance) copyInputs(t *Target, stage string) error {
	leaf, ca := i.stagedNames()
	sources := map[string]string{
		ca + ".crt": i.CA,
		ca + ".key": strings.TrimSuffix(i.CA, ".crt") + ".key",
	}
	if i.renews() {
		sources[leaf+".crt"] = i.Cert
		sources[leaf+".key"] = i.Key
	}
	if err := os.MkdirAll(filepath.Join(stage, "etcd"), 0o700); err != nil {
		return err
	}
	for name, source := range sources {
		onDisk, err := t.fs().Real(source)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(onDisk)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(stage, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// kubeadmConfig spells everything out, so that kubeadm asks neither the cluster nor the internet.
func (i *Issuance) kubeadmConfig(stage, version string) []byte {
	type object = map[string]any
	apiVersion := release.KubeadmAPI(release.Minor(version))
	version, _, _ = strings.Cut(version, "-")
	initConfig, _ := json.Marshal(object{
		"apiVersion":       apiVersion,
		"kind":             "InitConfiguration",
		"localAPIEndpoint": object{"advertiseAddress": i.Address},
		"nodeRegistration": object{"name": i.Node, "criSocket": "unix:///run/containerd/containerd.sock"},
	})
	clusterConfig, _ := json.Marshal(object{
		"apiVersion":        apiVersion,
		"kind":              "ClusterConfiguration",
		"kubernetesVersion": version,
		"certificatesDir":   stage,
		"networking":        object{"serviceSubnet": i.Services, "dnsDomain": i.Domain},
		"apiServer":         object{"certSANs": i.Names},
		"etcd":              object{"local": object{"serverCertSANs": i.Names, "peerCertSANs": i.Names}},
	})
	return slices.Concat([]byte("# for one run of kubeadm\n"), initConfig, []byte("\n---\n"), clusterConfig, []byte("\n"))
}
