package remote

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

func TestPeersStayFewInALargeCluster(t *testing.T) {
	nodes := make([]corev1.Node, 5000)
	for i := range nodes {
		nodes[i].Name = fmt.Sprint("n", i)
		nodes[i].Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250)}}
	}
	nodes[0].Labels = map[string]string{facts.ControlPlaneTaint: ""}
	ports := map[string]string{"n0": "6443"}
	if got := Peers("n7", nodes, ports); !slices.Equal(got, []string{"n0=10.0.0.0:6443"}) {
		t.Errorf("a worker tries %v", got)
	}
	if got := Peers("n0", nodes, ports); len(got) < 10 || len(got) > 17 {
		t.Errorf("a control plane tries %d kubelets", len(got))
	}
}

func TestAKubeletIsTriedWhereItsNodeSays(t *testing.T) {
	nodes := make([]corev1.Node, 4)
	for i, address := range []string{"2001:db8::1", "2001:db8::2", "2001:db8::3", `fe80::1%"`} {
		nodes[i].Name = fmt.Sprint("n", i)
		nodes[i].Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	}
	nodes[0].Labels = map[string]string{facts.ControlPlaneTaint: ""}
	nodes[2].Status.DaemonEndpoints.KubeletEndpoint.Port = 20250
	if got := Peers("n0", nodes, nil); !slices.Equal(got, []string{"n1=[2001:db8::2]:10250", "n2=[2001:db8::3]:20250"}) {
		t.Errorf("got %v", got)
	}
}

type transportFunc func(context.Context, Target) (*facts.Snapshot, error)

func (f transportFunc) Snapshot(ctx context.Context, target Target) (*facts.Snapshot, error) {
	return f(ctx, target)
}

func TestAHungNodeOrAPanicHoldsUpNoOther(t *testing.T) {
	targets := make([]Target, 5*concurrency)
	for i := range targets {
		targets[i].Name = fmt.Sprint(i)
	}
	ctx, release := context.WithTimeout(t.Context(), time.Minute)
	defer release()
	transport := transportFunc(func(ctx context.Context, target Target) (*facts.Snapshot, error) {
		switch target.Name {
		case "0":
			<-ctx.Done()
			return nil, ctx.Err()
		case "1":
			panic("odd")
		}
		return &facts.Snapshot{}, nil
	})
	var got []string
	Each(ctx, transport, targets, func(awaited Target, done int) {
		if awaited.Name == "0" && done == len(targets)-1 {
			release()
		}
	}, func(target Target, _ *facts.Snapshot, err error) {
		got = append(got, fmt.Sprint(target.Name, " ", err))
	})
	if len(got) != len(targets) || !slices.Equal(got[:3], []string{"0 context canceled", "1 a bug in kdoctor: odd", "2 <nil>"}) {
		t.Errorf("got %q", got)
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
