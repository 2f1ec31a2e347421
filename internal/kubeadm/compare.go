package kubeadm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// difference is what a static pod has that kubeadm did not generate, and the reverse.
type difference struct {
	flags          flags // added or changed
	removedFlags   []string
	volumes        []volume // added or changed
	removedVolumes []string
	env            []corev1.EnvVar
	image          string
}

func compare(actual, generated *corev1.Pod) difference {
	d := difference{flags: flagsOf(actual)}
	expected := flagsOf(generated)
	// These count only at a member's first start, and kubeadm join writes others than kubeadm init.
	for _, name := range []string{"initial-cluster", "initial-cluster-state"} {
		delete(expected, name)
		delete(d.flags, name)
	}
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if d.flags[name] == nil {
			d.removedFlags = append(d.removedFlags, name)
		}
	}
	maps.DeleteFunc(d.flags, func(name string, values []string) bool { return slices.Equal(values, expected[name]) })

	for _, v := range volumesOf(actual) {
		isSame := func(other volume) bool { return other.MountPath == v.MountPath && other.host.Path == v.host.Path }
		// kubeadm mounts those of the system's CA directories that exist when it runs.
		if !slices.ContainsFunc(volumesOf(generated), isSame) && !isCADirectory(v.MountPath) {
			d.volumes = append(d.volumes, v)
		}
	}
	for _, v := range volumesOf(generated) {
		isThere := slices.ContainsFunc(volumesOf(actual), func(other volume) bool { return other.MountPath == v.MountPath })
		if !isThere && !isCADirectory(v.MountPath) {
			d.removedVolumes = append(d.removedVolumes, v.MountPath)
		}
	}

	has, wanted := actual.Spec.Containers[0], generated.Spec.Containers[0]
	for _, variable := range has.Env {
		if !slices.ContainsFunc(wanted.Env, func(other corev1.EnvVar) bool { return equality.Semantic.DeepEqual(other, variable) }) {
			d.env = append(d.env, variable)
		}
	}
	if has.Image != wanted.Image {
		d.image = has.Image
	}
	return d
}

// lines describes the difference, without secrets.
func (d difference) lines() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(d.flags)) {
		lines = append(lines, fmt.Sprintf("has --%s=%s", redact.FlagName(name), redact.Value(name, d.flags.last(name))))
	}
	for _, name := range d.removedFlags {
		lines = append(lines, "lacks --"+name)
	}
	for _, v := range d.volumes {
		lines = append(lines, fmt.Sprintf("mounts %s at %s", v.host.Path, v.MountPath))
	}
	for _, path := range d.removedVolumes {
		lines = append(lines, "does not mount "+path)
	}
	for _, variable := range d.env {
		lines = append(lines, "has the variable "+redact.Name(variable.Name))
	}
	if d.image != "" {
		lines = append(lines, "has the image "+d.image)
	}
	return lines
}

// differsElsewhere compares what a difference does not cover, such as probes and resources.
func differsElsewhere(actual, generated *corev1.Pod) bool {
	rest := func(pod *corev1.Pod) corev1.PodSpec {
		spec := *pod.Spec.DeepCopy()
		spec.Volumes = nil
		container := &spec.Containers[0]
		container.Command, container.Args, container.Env, container.VolumeMounts, container.Image = nil, nil, nil, nil, ""
		return spec
	}
	return !equality.Semantic.DeepEqual(rest(actual), rest(generated))
}

// proof has kubeadm generate the manifests, and says for each of this node's how it differs.
func (c *Config) proof(ctx context.Context) ([]string, error) {
	var lines []string
	for _, component := range facts.ControlPlane() {
		pod := c.pods[component]
		if pod == nil || pod.isMirror {
			continue
		}
		generated, _, err := c.generatePod(ctx, component)
		if err != nil {
			return nil, err
		}
		edits := compare(pod.Pod, generated).lines()
		if differsElsewhere(pod.Pod, generated) {
			edits = append(edits, "differs in other fields, such as probes or resources")
		}
		if len(edits) == 0 {
			lines = append(lines, pod.source+" is the same")
		} else {
			lines = append(lines, pod.source+" was edited by hand or patched: it "+strings.Join(edits, "; "))
		}
	}
	return lines, nil
}
