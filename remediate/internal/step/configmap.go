package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/conf"
	"kdoctor/internal/finding/fix"
)

// ConfigMapEdit moves the server in one of kubeadm's ConfigMaps, or records SANs there. It may be
// planned while the API server is down, so Before and After are known only once it is applied.
type ConfigMapEdit struct {
	unconditional          // apply records what it changes
	Namespace     string   `json:"namespace"`
	Name          string   `json:"name"`
	Key           string   `json:"key"`
	Move          *Move    `json:"move,omitempty"`
	AddSANs       []string `json:"addSANs,omitempty"`
	Before        string   `json:"before,omitempty"`
	After         string   `json:"after,omitempty"`
}

func (e *ConfigMapEdit) describe() fix.Description {
	change := fmt.Sprintf("add %s to apiServer.certSANs", strings.Join(e.AddSANs, ", "))
	if e.Move != nil {
		change = fmt.Sprintf("make the server %s, if it is %s", e.Move.To, e.Move.From)
	}
	return fix.Description{Text: fmt.Sprintf("ConfigMap %s/%s: %s", e.Namespace, e.Name, change)}
}

func (e *ConfigMapEdit) validate() error {
	moves := e.Move != nil && e.Move.validate() == nil
	return errors.Join(
		require("ConfigMap", e.Namespace != "" && e.Name != "" && e.Key != ""),
		require("change", moves != (len(e.AddSANs) > 0)),
		require("text", (e.Before == "") == (e.After == "")),
	)
}

func (e *ConfigMapEdit) apply(ctx context.Context, t *Target) error {
	return e.send(ctx, t, func(text string) (string, error) {
		edited, err := e.edit([]byte(text), false)
		if err != nil || string(edited) == text {
			return text, err
		}
		e.Before = text
		e.After = string(edited)
		return e.After, t.Journal.Save()
	})
}

func (e *ConfigMapEdit) undo(ctx context.Context, t *Target) error {
	if e.Before == e.After {
		return nil
	}
	return e.send(ctx, t, func(text string) (string, error) {
		if text == e.Before || text == e.After {
			return e.Before, nil
		}
		// What others have changed since, such as an upgrade, stays.
		edited, err := e.edit([]byte(text), true)
		return string(edited), err
	})
}

// send passes the key's text through a function. A cluster without the ConfigMap needs no change.
func (e *ConfigMapEdit) send(ctx context.Context, t *Target, rewrite func(string) (string, error)) error {
	ref := apiserver.ConfigMaps(e.Namespace).Named(e.Name)
	err := patch(ctx, t, ref, func(configMap *corev1.ConfigMap) (map[string]any, error) {
		text, err := rewrite(configMap.Data[e.Key])
		if err != nil || text == configMap.Data[e.Key] {
			return nil, err
		}
		return map[string]any{"data": map[string]any{e.Key: text}}, nil
	})
	return ignoreNotFound(err)
}

func (e *ConfigMapEdit) edit(data []byte, revert bool) ([]byte, error) {
	if e.Move == nil {
		return e.editSANs(data, revert)
	}
	move := *e.Move
	if revert {
		move = move.reversed()
	}
	// The text is either a ClusterConfiguration or a kubeconfig.
	paths := [][]string{{"controlPlaneEndpoint"}}
	for i := range conf.ParseYAML(data).Len("clusters") {
		paths = append(paths, []string{"clusters", strconv.Itoa(i), "cluster", "server"})
	}
	return move.InYAML(data, paths...)
}

// editSANs reformats the document. That is safe, since kubeadm generates it without comments.
func (e *ConfigMapEdit) editSANs(data []byte, revert bool) ([]byte, error) {
	var config map[string]any
	if err := yaml.Unmarshal(data, &config); err != nil {
		return data, err
	}
	if config == nil {
		return data, nil
	}
	apiServer, _ := config["apiServer"].(map[string]any)
	if apiServer == nil {
		apiServer = map[string]any{}
	}
	names, _ := apiServer["certSANs"].([]any)
	for _, name := range e.AddSANs {
		if revert && !e.hadSAN(name) {
			names = slices.DeleteFunc(names, func(other any) bool { return other == name })
		}
		if !revert && !slices.Contains(names, any(name)) {
			names = append(names, name)
		}
	}
	apiServer["certSANs"] = names
	config["apiServer"] = apiServer
	return yaml.Marshal(config)
}

// hadSAN reports whether someone else had recorded a name before this step did.
func (e *ConfigMapEdit) hadSAN(name string) bool {
	var before struct{ APIServer struct{ CertSANs []string } }
	_ = yaml.Unmarshal([]byte(e.Before), &before) // it parsed when the step was applied
	return slices.Contains(before.APIServer.CertSANs, name)
}
