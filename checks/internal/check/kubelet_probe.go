package check

import "kdoctor/internal/facts"

// KubeletProbe returns what the API server got from a node's kubelet. It is empty for a node outside the sample.
func (v *View) KubeletProbe(node string) facts.Probe {
	for _, kubelet := range v.Cluster.Kubelets.Value {
		if kubelet.Node == node {
			return kubelet.Probe
		}
	}
	return facts.Probe{}
}
