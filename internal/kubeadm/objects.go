package kubeadm

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// Recording is what phases of kubeadm init would write to an empty cluster.
type Recording struct {
	Objects []*unstructured.Unstructured
	Node    corev1.Node // with the labels, annotations and taints that they would add
	Notes   []string
	// HasOwnCorefile is set if the ConfigMap coredns has the Corefile of a pod that still runs, and not kubeadm's.
	HasOwnCorefile bool
}

// Record runs phases against a stand-in for the API server. Against the real one, kubeadm would overwrite the objects
// that are still there. hasRun is false if these phases never ran, so that no earlier setting can be lost.
func (c *Config) Record(ctx context.Context, phases []string, hasRun bool) (Recording, error) {
	phases = slices.DeleteFunc(slices.Clone(phases), c.skips)
	var notes []string
	needed := []string{"kubernetesVersion", "localAPIEndpoint", "controlPlaneEndpoint", "networking"}
	if slices.Contains(phases, release.UploadConfig) {
		needed = append(needed, "apiServer", "controllerManager", "scheduler", "etcd", "encryptionAlgorithm", kubeletKind)
	}
	if slices.Contains(phases, release.AddonKubeProxy) && hasRun {
		needed = append(needed, proxyKind)
	} else if slices.Contains(phases, release.AddonKubeProxy) && c.need(proxyKind) != nil {
		notes = append(notes, "kube-proxy has never run, so it gets kubeadm's defaults. If kubeadm init was given a "+
			"KubeProxyConfiguration, an image for CoreDNS or phases to skip, add --config with that file.")
	}
	if err := c.need(needed...); err != nil {
		return Recording{}, err
	}

	api, err := startRecorder(c.init.text(nodeName))
	if err != nil {
		return Recording{}, err
	}
	defer api.close()
	err = c.inScratch(func(s scratch) error {
		// Under admin.conf's own path, kubeadm would also bind its group to cluster-admin.
		const path = "/recorder.conf"
		kubeconfig, err := c.kubeconfigFor(api.url)
		if err := errors.Join(err, s.write(path, kubeconfig)); err != nil {
			return err
		}
		for _, phase := range phases {
			if phase == release.MarkControlPlane {
				continue
			}
			if err := s.run(ctx, phase+" --kubeconfig "+path); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Recording{}, err
	}
	recording := api.recording()
	recording.Notes = notes
	if slices.Contains(phases, release.MarkControlPlane) {
		err = c.mark(&recording.Node)
	}
	err = errors.Join(err, c.correct(&recording, api.url))
	return recording, err
}

// mark does what mark-control-plane would, which cannot be pointed at another server.
func (c *Config) mark(node *corev1.Node) error {
	const role = "node-role.kubernetes.io/control-plane"
	node.Labels[role] = ""
	node.Labels[corev1.LabelNodeExcludeBalancers] = ""
	taints := c.init.get("nodeRegistration.taints")
	if taints == nil {
		node.Spec.Taints = []corev1.Taint{{Key: role, Effect: corev1.TaintEffectNoSchedule}}
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"taints": taints}, &node.Spec)
}

func (c *Config) kubeconfigFor(server string) ([]byte, error) {
	ca, err := c.readFile(c.certificatesDir() + "/ca.crt") // cluster-info hands it to joining nodes
	if err != nil {
		return nil, err
	}
	const name = "recorder"
	return clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{name: {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientapi.AuthInfo{name: {}},
		Contexts:       map[string]*clientapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// correct puts the real server into cluster-info, and keeps a Corefile that a pod still has.
func (c *Config) correct(recording *Recording, recorderURL string) error {
	corefile := c.mountedKey("coredns", "config-volume", "Corefile")
	for _, object := range recording.Objects {
		data, _ := object.Object["data"].(map[string]any)
		if text, _ := data["kubeconfig"].(string); object.GetName() == facts.ClusterInfo && text != "" {
			server := c.serverIn("admin.conf")
			if server == "" {
				return errors.New("cluster-info takes its server from admin.conf, which cannot be read")
			}
			data["kubeconfig"] = strings.ReplaceAll(text, recorderURL, server)
		}
		if data["Corefile"] != nil && corefile != nil {
			data["Corefile"] = string(corefile)
			recording.HasOwnCorefile = true
		}
	}
	return nil
}
