package kube

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheSampleOfKubeletsIsBoundedAndSpread(t *testing.T) {
	t.Parallel()
	nodes := make([]corev1.Node, 103)
	for i := range nodes {
		nodes[i].Name = fmt.Sprint("n", i)
		nodes[i].Status.DaemonEndpoints.KubeletEndpoint.Port = 10250
		nodes[i].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	nodes[101].Status.Conditions = nil
	nodes[102].Labels = map[string]string{"type": "virtual-kubelet"}

	if got := sampleNodes(nodes, "n0", false); !slices.Equal(got, []string{"n0", "n25", "n50", "n75", "n100"}) {
		t.Errorf("got %v", got)
	}
	if got := sampleNodes(nodes, "n0", true); !slices.Equal(got, []string{"n0"}) {
		t.Errorf("with --no-network: got %v", got)
	}
}
