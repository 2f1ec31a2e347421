package remediate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/safefile"
)

func (p *planner) restartPod(name string) error {
	component, container := p.node.Component(name), p.node.Container(name)
	if component == nil {
		return fmt.Errorf("%s is not a static pod of this node", name)
	} else if !p.node.Runtime.CRI.OK() {
		return nil // it starts anew with the runtime
	}
	// The kubelet makes a container that ended lately wait up to five minutes, and forgets that when it restarts.
	const backOffMemory = 10 * time.Minute
	if container != nil && container.LastExit != nil && p.snapshot.Taken.Sub(container.LastExit.Finished) < backOffMemory {
		if err := p.reloadKubelet(); err != nil {
			return err
		}
	}
	p.add(restartingPods, &podRestart{Component: name, Namespace: component.Namespace, Pod: component.Pod, Socket: p.node.Runtime.Socket})
	return nil
}

// editManifest hands the change the path of the main container.
func (p *planner) editManifest(component string, apply func(data []byte, container []string) ([]byte, error)) error {
	manifest := p.node.Manifest(component)
	if manifest == nil {
		return fmt.Errorf("%s has no manifest that the kubelet can load", component)
	}
	return p.editAs(manifest.Path, component, safefile.Content{}, func(data []byte) ([]byte, error) {
		doc := conf.ParseYAML(data)
		for i := range doc.Len("spec", "containers") {
			if at := []string{"spec", "containers", strconv.Itoa(i)}; doc.Scalar(append(at, "name")...) == manifest.Container {
				return apply(data, slices.Clip(at))
			}
		}
		return nil, errors.New("has changed since it was read")
	})
}

func (p *planner) removePodFlag(component, flag string) error {
	return p.editManifest(component, func(data []byte, container []string) ([]byte, error) { return withoutFlag(data, container, flag) })
}

func withoutFlag(data []byte, container []string, flag string) (_ []byte, err error) {
	for _, field := range []string{"command", "args"} {
		list := append(slices.Clip(container), field)
		for i := conf.ParseYAML(data).Len(list...) - 1; i >= 0 && err == nil; i-- {
			doc := conf.ParseYAML(data)
			word := func(i int) string { return doc.Scalar(append(slices.Clip(list), strconv.Itoa(i))...) }
			name, _, joined := strings.Cut(word(i), "=")
			if !strings.HasPrefix(name, "-") || strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-") != flag {
				continue
			}
			if !joined && i+1 < doc.Len(list...) && !strings.HasPrefix(word(i+1), "-") {
				data, err = conf.RemoveYAMLItem(data, list, i+1)
			}
			if err == nil {
				data, err = conf.RemoveYAMLItem(data, list, i)
			}
		}
	}
	return data, err
}

func (p *planner) addMount(component, path string) error {
	kind := "File"
	if p.options.FS().Stat(path).Mode.IsDir() {
		kind = "Directory"
	}
	name := fmt.Sprintf("kdoctor-%.4x", sha256.Sum256([]byte(path)))
	p.note("Add the same volume under extraVolumes in the kubeadm-config ConfigMap, or kubeadm upgrade drops it.")
	return p.editManifest(component, func(data []byte, container []string) ([]byte, error) {
		data, err := conf.AppendYAML(data, append(container, "volumeMounts"), map[string]any{"name": name, "mountPath": path, "readOnly": true})
		if err != nil {
			return nil, err
		}
		return conf.AppendYAML(data, []string{"spec", "volumes"}, map[string]any{"name": name, "hostPath": map[string]any{"path": path, "type": kind}})
	})
}

// restartUser makes a consumer read its files again.
func (p *planner) restartUser(consumer string) error {
	switch {
	case consumer == facts.KubeletName:
		return p.reloadKubelet()
	case p.node.Component(consumer) != nil:
		return p.restartPod(consumer)
	}
	return nil
}
