package remediate

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/conf"
)

// configMapEdit moves the server in one of kubeadm's ConfigMaps, or records names there. It may be
// planned while the API is down, so the text is read, and journalled, only when it is applied.
type configMapEdit struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Key       string   `json:"key"`
	Move      *move    `json:"move,omitempty"`
	AddSANs   []string `json:"addSANs,omitempty"`
	Before    string   `json:"before,omitempty"`
	After     string   `json:"after,omitempty"`
}

func (e *configMapEdit) describe() Description {
	if e.Move != nil {
		return Description{Text: fmt.Sprintf("ConfigMap %s/%s: make the server %s, if it is %s", e.Namespace, e.Name, e.Move.To, e.Move.From)}
	}
	return Description{Text: fmt.Sprintf("ConfigMap %s/%s: add %s to apiServer.certSANs", e.Namespace, e.Name, strings.Join(e.AddSANs, ", "))}
}

func (e *configMapEdit) send(ctx context.Context, m *machine, edit func(string) (string, error)) error {
	return unlessGone(patch(ctx, m, apiserver.ConfigMaps(e.Namespace).Named(e.Name), func(configMap *corev1.ConfigMap) (map[string]any, error) {
		text, err := edit(configMap.Data[e.Key])
		if err != nil || text == configMap.Data[e.Key] {
			return nil, err
		}
		return map[string]any{"data": map[string]any{e.Key: text}}, nil
	}))
}

func (e *configMapEdit) apply(ctx context.Context, m *machine) error {
	return e.send(ctx, m, func(text string) (string, error) {
		edited, err := e.edited([]byte(text), false)
		if err != nil || string(edited) == text {
			return text, err
		}
		e.Before, e.After = text, string(edited)
		return e.After, m.run.save()
	})
}

func (e *configMapEdit) undo(ctx context.Context, m *machine) error {
	if e.Before == e.After {
		return nil
	}
	return e.send(ctx, m, func(text string) (string, error) {
		if text == e.Before || text == e.After {
			return e.Before, nil
		}
		// What others have changed since, an upgrade for one, stays.
		edited, err := e.edited([]byte(text), true)
		return string(edited), err
	})
}

func (e *configMapEdit) edited(data []byte, back bool) (_ []byte, err error) {
	if e.Move != nil {
		paths := [][]string{{"controlPlaneEndpoint"}}
		for i := range conf.ParseYAML(data).Len("clusters") {
			paths = append(paths, []string{"clusters", strconv.Itoa(i), "cluster", "server"})
		}
		if back {
			return move{From: e.Move.To, To: e.Move.From}.inYAML(data, paths...)
		}
		return e.Move.inYAML(data, paths...)
	}
	// kubeadm writes this document itself, without comments, so it is safe to write anew.
	var config map[string]any
	if err := yaml.Unmarshal(data, &config); err != nil || config == nil {
		return data, err
	}
	apiServer, _ := config["apiServer"].(map[string]any)
	if apiServer == nil {
		apiServer = map[string]any{}
	}
	names, _ := apiServer["certSANs"].([]any)
	for _, name := range e.AddSANs {
		if back {
			names = slices.DeleteFunc(names, func(other any) bool { return other == name })
		} else if !slices.Contains(names, any(name)) {
			names = append(names, name)
		}
	}
	apiServer["certSANs"], config["apiServer"] = names, apiServer
	return yaml.Marshal(config)
}
