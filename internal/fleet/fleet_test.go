package fleet

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/schedule"
)

func TestPeersStayFewInALargeCluster(t *testing.T) {
	nodes := make([]corev1.Node, 5000)
	for i := range nodes {
		nodes[i].Name = fmt.Sprint("n", i)
		nodes[i].Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250)}}
	}
	nodes[0].Labels = map[string]string{schedule.ControlPlaneTaint: ""}
	ports := map[string]string{"n0": "6443"}
	if got := Peers("n7", nodes, ports); !slices.Equal(got, []string{"n0=10.0.0.0:6443"}) {
		t.Errorf("a worker tries %v", got)
	}
	if got := Peers("n0", nodes, ports); len(got) < 10 || len(got) > 17 {
		t.Errorf("a control plane tries %d kubelets", len(got))
	}
}

func TestAnotherArchitectureIsNamed(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/ssh", []byte("#!/bin/sh\necho s390x; exit 90\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	if _, err := (SSH{}).Snapshot(t.Context(), Target{Name: "far"}); err == nil || !strings.Contains(err.Error(), "architecture is s390x") {
		t.Errorf("got %v", err)
	}
}
