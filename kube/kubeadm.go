package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// Kubeadm starts to ask the node's kubeadm for its version, if init or join is still to come. The result
// is the images that init would pull.
func Kubeadm(ctx context.Context, run *collect.Run, files *Files) *collect.Result[[]string] {
	initialized := files.Node.Initialized()
	joining := files.Join.Endpoint != ""
	kubeadm := collect.Exec(ctx, run, facts.FromKubeadmVersion, func() facts.Program {
		if initialized && !joining {
			return files.Node.Kubeadm
		}
		return proc.ProgramVersion(ctx, run.FS, files.Node.Kubeadm.Path, "version", "-o", "short")
	}).Store(func(s *facts.Snapshot, program facts.Program) { s.Node.Kubeadm = program })

	return collect.Exec(ctx, run, facts.FromKubeadmImages, func() []string {
		if initialized || joining || kubeadm.Wait().Version == "" {
			return nil
		}
		return reader(run.Target).initImages(ctx, kubeadm.Wait(), files.KubeadmConfig)
	})
}

func (r reader) initImages(ctx context.Context, kubeadm facts.Program, config *facts.KubeadmConfig) []string {
	source := []string{"--kubernetes-version", kubeadm.Version}
	if config != nil && !config.Joins {
		source = []string{"--config", config.Path}
	}
	// A configuration that kubeadm refuses is reported by its validation.
	output, _ := r.runOffline(ctx, kubeadm.Path, append([]string{"config", "images", "list"}, source...)...)
	return strings.Fields(string(output))
}

// runOffline runs kubeadm behind a proxy that cannot exist, so that it does not ask the internet for
// the latest release.
func (r reader) runOffline(ctx context.Context, kubeadm string, args ...string) ([]byte, error) {
	return proc.Output(ctx, r.FS.Which("env"), append([]string{"HTTPS_PROXY=http://127.0.0.1:0", kubeadm}, args...)...)
}

// kubeadmDocument is the little that is decoded of any of kubeadm's kinds.
type kubeadmDocument struct {
	Kind         string `json:"kind"`
	ControlPlane any    `json:"controlPlane"`
	APIServer    struct {
		ExtraArgs any `json:"extraArgs"`
	} `json:"apiServer"`
	Discovery struct {
		BootstrapToken struct {
			Endpoint string   `json:"apiServerEndpoint"`
			Token    string   `json:"token"`
			CAHashes []string `json:"caCertHashes"`
		} `json:"bootstrapToken"`
	} `json:"discovery"`
}

// kubeadmConfig reads a file meant for kubeadm's --config, and the join that it describes, if any.
// The kubelet's settings in it are named kubelet.KEY.
func (r reader) kubeadmConfig(ctx context.Context, path, kubeadm string) (*facts.KubeadmConfig, apiserver.JoinRequest) {
	data, file := rootfs.FS{}.Read(path) // the user's own file, even with --root
	config := &facts.KubeadmConfig{File: file, ControlPlane: true}
	if err := conf.YAMLLimit(data); err != nil {
		config.Outcome = conf.Invalid(err)
	}
	var join apiserver.JoinRequest
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for config.OK() {
		document, err := documents.Read()
		if err != nil {
			break
		}
		document = padToItsLine(document, data)
		var decoded kubeadmDocument
		_, config.Outcome = conf.Decode(path, document, &decoded)
		if decoded.Kind == "JoinConfiguration" {
			config.Joins = true
			config.ControlPlane = decoded.ControlPlane != nil
			join = apiserver.JoinRequest(decoded.Discovery.BootstrapToken)
		}
		settings := conf.PublicKubeadmSettings(conf.Flatten(path, document), decoded.Kind)
		config.Settings = append(config.Settings, settings...)
		if address := bindAddress(decoded.APIServer.ExtraArgs); address != "" {
			config.Settings = append(config.Settings, facts.Setting{Name: "apiServer.bind-address", Value: address, Source: path})
		}
	}
	if config.OK() && kubeadm != "" && r.FS.Live() {
		config.Verdict = r.validate(ctx, kubeadm, path, data)
	}
	return config, join
}

// bindAddress reads the list of extraArgs in v1beta4. The releases that still take v1beta3's map do not look at it.
func bindAddress(extraArgs any) string {
	list, _ := extraArgs.([]any)
	for _, item := range list {
		arg, _ := item.(map[string]any)
		value, _ := arg["value"].(string)
		if arg["name"] == "bind-address" && net.ParseIP(value) != nil {
			return value
		}
	}
	return ""
}

// padToItsLine puts blank lines in place of the earlier documents, which keeps the line numbers true.
func padToItsLine(document, file []byte) []byte {
	newline := []byte("\n")
	offset := max(0, bytes.Index(file, bytes.TrimSuffix(document, newline)))
	return append(bytes.Repeat(newline, conf.LineAt(file, offset)-1), document...)
}

// validate returns the zero outcome if kubeadm could not be asked.
func (r reader) validate(ctx context.Context, kubeadm, path string, data []byte) facts.Outcome {
	_, err := r.runOffline(ctx, kubeadm, "config", "validate", "--config", path)
	if err == nil {
		return facts.Outcome{State: facts.OK}
	}
	exit, ran := errors.AsType[*exec.ExitError](err)
	if !ran || ctx.Err() != nil {
		return facts.Outcome{}
	}
	stderr := redact.Quotes(strings.TrimSpace(string(exit.Stderr)), string(data))
	if strings.Contains(stderr, "invalid subcommand") || strings.Contains(stderr, "unknown flag") {
		return facts.Outcome{} // older releases cannot validate
	}
	lines := slices.DeleteFunc(strings.Split(stderr, "\n"), func(line string) bool {
		// version.go complains about the proxy of runOffline.
		return strings.HasPrefix(line, "To see the stack trace") || strings.Contains(line, "version.go:")
	})
	return facts.Outcome{State: facts.Invalid, Error: redact.Line(strings.Join(lines, " "))}
}
