package remediate

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"kdoctor/internal/conf"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/safefile"
)

const stageDir = "stage"

// issuance has the node's kubeadm issue a certificate. kubeadm works on copies in a private folder,
// and what it made is then installed like any other edit.
type issuance struct {
	Name     string   `json:"name"` // kubeadm's, or empty for a client certificate
	CA       string   `json:"ca"`
	Cert     string   `json:"cert"`
	Key      string   `json:"key"` // the same as Cert for a kubeconfig or the kubelet's store
	User     string   `json:"user,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Names    []string `json:"names,omitempty"` // if set, the certificate is made anew for these rather than renewed
	Node     string   `json:"node"`
	Address  string   `json:"address"`
	Services string   `json:"services,omitempty"`
	Domain   string   `json:"domain,omitempty"`

	Edits []*fileEdit `json:"edits,omitempty"` // known once kubeadm has run
}

func (i *issuance) describe() Description {
	if i.Names != nil {
		return Description{Text: "Have kubeadm issue " + i.Cert + " again, from the same CA, for " + strings.Join(i.Names, ", ")}
	}
	return Description{Text: "Have kubeadm renew the certificate in " + i.Cert + ", from the same CA"}
}

func (i *issuance) apply(ctx context.Context, m *machine) error {
	if i.Edits == nil {
		stage := filepath.Join(m.run.dir, stageDir)
		cert, key, err := i.issue(ctx, stage)
		if err = errors.Join(err, os.RemoveAll(stage)); err == nil {
			i.Edits, err = i.edits(cert, key)
		}
		if err = cmp.Or(err, m.run.save()); err != nil {
			i.Edits = nil
			return err
		}
	}
	for _, edit := range i.Edits {
		if err := edit.apply(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (i *issuance) undo(ctx context.Context, m *machine) (err error) {
	for _, edit := range slices.Backward(i.Edits) {
		err = errors.Join(err, edit.undo(ctx, m))
	}
	return err
}

// stagedNames returns where kubeadm expects a certificate and its CA, without extensions.
func (i *issuance) stagedNames() (leaf, ca string) {
	switch leaf = strings.Replace(i.Name, "etcd-", "etcd/", 1); {
	case i.Name == "apiserver-etcd-client":
		return i.Name, "etcd/ca"
	case leaf != i.Name:
		return leaf, "etcd/ca"
	case i.Name == "front-proxy-client":
		return leaf, "front-proxy-ca"
	}
	return leaf, "ca"
}

func (i *issuance) issue(ctx context.Context, stage string) (cert, key []byte, err error) {
	leaf, ca := i.stagedNames()
	copies := map[string]string{ca + ".crt": i.CA, ca + ".key": strings.TrimSuffix(i.CA, ".crt") + ".key"}
	args := []string{"init", "phase", "certs", i.Name}
	if i.Name == "" {
		args = []string{"kubeconfig", "user", "--client-name", i.User}
		for _, group := range i.Groups {
			args = append(args, "--org", group)
		}
	} else if i.Names == nil {
		args, copies[leaf+".crt"], copies[leaf+".key"] = []string{"certs", "renew", i.Name}, i.Cert, i.Key
	}
	version, err := execute(ctx, "kubeadm", "version", "-o", "short")
	err = cmp.Or(err, os.MkdirAll(filepath.Join(stage, "etcd"), 0o700), os.WriteFile(filepath.Join(stage, "kubeadm.yaml"), i.config(stage, strings.TrimSpace(string(version))), 0o600))
	for name, source := range copies {
		data, readErr := os.ReadFile(source)
		err = cmp.Or(err, readErr, os.WriteFile(filepath.Join(stage, name), data, 0o600))
	}
	if err != nil {
		return nil, nil, err
	}
	output, err := execute(ctx, slices.Concat([]string{"kubeadm"}, args, []string{"--config", filepath.Join(stage, "kubeadm.yaml")})...)
	if err != nil {
		return nil, nil, err
	} else if i.Name == "" {
		return credentialsIn(output)
	}
	cert, err = os.ReadFile(filepath.Join(stage, leaf+".crt"))
	key, keyErr := os.ReadFile(filepath.Join(stage, leaf+".key"))
	return cert, key, errors.Join(err, keyErr)
}

func credentialsIn(kubeconfig []byte) (cert, key []byte, err error) {
	config, err := clientcmd.Load(kubeconfig)
	if err == nil {
		for _, user := range config.AuthInfos {
			return user.ClientCertificateData, user.ClientKeyData, nil
		}
	}
	return nil, nil, errors.New("kubeadm printed no kubeconfig")
}

// config spells everything out, so that kubeadm asks neither the cluster nor the internet.
func (i *issuance) config(stage, version string) []byte {
	type object = map[string]any
	api := release.KubeadmAPI(release.Minor(version))
	version, _, _ = strings.Cut(version, "-")
	start, _ := json.Marshal(object{
		"apiVersion": api, "kind": "InitConfiguration", "localAPIEndpoint": object{"advertiseAddress": i.Address},
		"nodeRegistration": object{"name": i.Node, "criSocket": "unix:///run/containerd/containerd.sock"},
	})
	cluster, _ := json.Marshal(object{
		"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": version, "certificatesDir": stage,
		"networking": object{"serviceSubnet": i.Services, "dnsDomain": i.Domain}, "apiServer": object{"certSANs": i.Names},
		"etcd": object{"local": object{"serverCertSANs": i.Names, "peerCertSANs": i.Names}},
	})
	return slices.Concat([]byte("# for one run of kubeadm\n"), start, []byte("\n---\n"), cluster, []byte("\n"))
}

func (i *issuance) edits(cert, key []byte) ([]*fileEdit, error) {
	p := &planner{files: map[string]fileEdit{}}
	whole := func(data []byte) func([]byte) ([]byte, error) {
		return func([]byte) ([]byte, error) { return data, nil }
	}
	var err error
	if i.Cert != i.Key {
		err = errors.Join(p.editAs(i.Key, "", *private(nil), whole(key)), p.edit(i.Cert, whole(cert)))
	} else {
		err = p.edit(i.Cert, func(data []byte) ([]byte, error) { return withCredentials(data, cert, key) })
	}
	var edits []*fileEdit
	for _, path := range slices.Compact([]string{i.Key, i.Cert}) {
		resolved, _ := safefile.Resolve(path)
		edits = append(edits, new(p.files[resolved]))
	}
	return edits, err
}

// withCredentials replaces the pair in a PEM file, or in a kubeconfig's current context.
func withCredentials(data, cert, key []byte) ([]byte, error) {
	if strings.HasPrefix(strings.TrimSpace(string(data)), "-----") {
		return slices.Concat(cert, key), nil
	}
	user := entryOf(conf.ParseYAML(data), "", "user")
	data, err := conf.SetYAML(data, append(slices.Clip(user), "client-certificate-data"), base64.StdEncoding.EncodeToString(cert))
	if err != nil {
		return nil, fmt.Errorf("its certificate %w", err)
	}
	return conf.SetYAML(data, append(user, "client-key-data"), base64.StdEncoding.EncodeToString(key))
}
