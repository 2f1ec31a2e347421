package kubeadm

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

// Manifest is a static pod's manifest, generated again.
type Manifest struct {
	Data []byte
	// Kept lists what it has from the mirror pod, and not from the configuration.
	Kept []string
	// IsProven is set if it was compared with the pod as that last ran.
	IsProven bool
	Etcd     EtcdData // only for etcd
}

// Manifest generates the manifest of a component that has none. force accepts data of etcd that may be old.
func (c *Config) Manifest(ctx context.Context, component string, force bool) (Manifest, error) {
	needed := map[string][]string{
		facts.APIServer:         {"apiServer.extraArgs", "localAPIEndpoint", "networking.serviceSubnet", "networking.dnsDomain", "etcd"},
		facts.ControllerManager: {"controllerManager", "networking.podSubnet", "networking.serviceSubnet"},
		facts.Scheduler:         {"scheduler"},
		facts.EtcdServer:        {"localAPIEndpoint", "etcd"},
	}[component]
	if err := c.need(append(needed, "kubernetesVersion")...); err != nil {
		return Manifest{}, err
	}
	generated, data, err := c.generatePod(ctx, component)
	if err != nil {
		return Manifest{}, err
	}

	manifest := Manifest{Data: data}
	pod := generated.DeepCopy()
	if last := c.pods[component]; last != nil {
		manifest.IsProven = true
		manifest.Kept = keepEdits(pod, last.Pod)
	} else if component != facts.EtcdServer {
		c.addProxyVariables(pod)
	}
	if component == facts.EtcdServer {
		var members []facts.EtcdMember
		manifest.Etcd, members, err = c.etcdDataOf(pod, force)
		if err != nil {
			return Manifest{}, err
		}
		if len(members) > 1 {
			withMembers(pod, members)
		}
	}
	if !equality.Semantic.DeepEqual(pod, generated) {
		manifest.Data, err = yaml.Marshal(pod)
	}
	return manifest, err
}

func (c *Config) generatePod(ctx context.Context, component string) (pod *corev1.Pod, data []byte, err error) {
	phase := "control-plane " + strings.TrimPrefix(component, "kube-")
	if component == facts.EtcdServer {
		phase = "etcd local"
	}
	err = c.inScratch(func(s scratch) error {
		if err := s.run(ctx, phase); err != nil {
			return err
		}
		data, _ = s.read(facts.ManifestDir + "/" + component + ".yaml")
		if pod = decodePod(data); pod == nil {
			return errors.New("kubeadm writes no manifest for " + component + " from " + c.Source())
		}
		return nil
	})
	return pod, data, err
}

// keepEdits gives a generated pod the flags, volumes, variables and image of the one that last ran. To lose a flag
// such as --encryption-provider-config would cost more than the manifest did.
func keepEdits(pod, last *corev1.Pod) []string {
	edits := compare(last, pod).lines()
	if len(edits) == 0 {
		return nil
	}
	container, ran := &pod.Spec.Containers[0], last.Spec.Containers[0]
	container.Command, container.Args, container.Env, container.Image = ran.Command, ran.Args, ran.Env, ran.Image
	container.VolumeMounts, pod.Spec.Volumes = ran.VolumeMounts, last.Spec.Volumes
	// The probes follow the flags for addresses and ports.
	container.LivenessProbe, container.ReadinessProbe, container.StartupProbe = ran.LivenessProbe, ran.ReadinessProbe, ran.StartupProbe
	container.Ports = ran.Ports
	return edits
}

// addProxyVariables takes from another manifest what kubeadm had in its environment when it wrote them all.
func (c *Config) addProxyVariables(pod *corev1.Pod) {
	container := &pod.Spec.Containers[0]
	for _, component := range []string{facts.Scheduler, facts.ControllerManager, facts.APIServer} {
		sibling := c.pods[component]
		if sibling == nil {
			continue
		}
		for _, variable := range sibling.Spec.Containers[0].Env {
			isSet := slices.ContainsFunc(container.Env, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
			if isProxyVariable(variable) && !isSet {
				container.Env = append(container.Env, variable)
			}
		}
		return
	}
}
