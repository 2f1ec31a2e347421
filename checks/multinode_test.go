package checks

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/fixtures"
)

func TestOneMachineUnderTwoNamesIsNotAClone(t *testing.T) {
	t.Parallel()
	for bootID, want := range map[string]string{"same": "unknown nodes.reached", "other": "fail nodes.unique"} {
		s := fixtures.Snapshot(t, "healthy")
		var nodes MultiNode
		s.Node.Machine.BootID = "same"
		nodes.Add("cp1", s)
		s.Node.Machine.BootID = bootID
		nodes.Add("192.0.2.11", s)

		got := verdicts(nodes.Run(Options{Only: []string{"nodes"}}))
		if len(got) == 0 || got[0] != want {
			t.Errorf("with the %s boot ID: got %v, want %s first", bootID, got, want)
		}
	}
}

func TestControlPlanesMayListASetInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flag, one, other string
		differ           bool
	}{
		{"feature-gates", "A=true,B=false", "B=false, A=true", false},
		{"feature-gates", "A=true,B=false", "A=true,B=true", true},
		{"enable-admission-plugins", "A,B", "B,A", false},
		{"authorization-mode", "Node,RBAC", "RBAC,Node", true},
	} {
		var nodes MultiNode
		for name, value := range map[string]string{"cp1": test.one, "cp2": test.other} {
			s := fixtures.Snapshot(t, "healthy")
			s.Node.Name = name
			manifest := s.Node.Manifest(facts.APIServer)
			manifest.Flags = append(manifest.Flags, facts.Setting{Name: test.flag, Value: value})
			nodes.Add(name, s)
		}
		got := verdicts(nodes.Run(Options{Only: []string{"nodes.control-planes"}}))
		if slices.Contains(got, "warn nodes.control-planes") != test.differ {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestAFindingOfSeveralNodesIsShownOnce(t *testing.T) {
	t.Parallel()
	var nodes MultiNode
	nodes.Add("cp1", fixtures.Snapshot(t, "healthy"))
	for _, name := range []string{"a", "b", "c"} {
		s := fixtures.Snapshot(t, "sysctl-overridden-2")
		s.Node.Name = name
		s.Node.Machine.MachineID = name
		s.Node.Kubeconfigs = nil
		s.Cluster.Nodes.Value[0].Name = name
		s.Node.Network.Value.Addresses[1].MTU = 1500
		if name == "c" {
			s.Node.Network.Value.Addresses[1].MTU = 1400
		}
		nodes.Add(name, s)
	}
	nodes.AddUnreachable("d", "no route to host")

	var got []string
	for _, f := range nodes.Run(Options{Only: []string{"sysctl.ip-forward", "nodes"}}) {
		if f.Status != finding.Pass && f.Status != finding.Skip {
			got = append(got, fmt.Sprint(f.Status, " ", f.ID, " ", f.Node, f.Nodes))
		}
	}
	want := []string{"fail sysctl.ip-forward a[a b c]", "unknown nodes.reached d[d]", "warn nodes.mtu c[c]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAWorkerCutOffByItsControlPlaneIsASymptom(t *testing.T) {
	t.Parallel()
	worker := fixtures.Snapshot(t, "healthy-2")
	worker.Cluster = facts.Cluster{
		Access:          facts.Missing[facts.Access](facts.Outcome{State: facts.Failed, Error: "no answer"}),
		AttemptedServer: "https://192.0.2.11:6443",
	}
	var nodes MultiNode
	nodes.Add("cp1", fixtures.Snapshot(t, "manifest-unmounted"))
	nodes.Add("w1", worker)

	roots := check.Filter(nodes.Run(Options{}), finding.Finding.IsRootCause)
	if len(roots) != 1 || roots[0].ID != checkid.ManifestPaths || roots[0].Node != "cp1" {
		t.Errorf("got the root causes %v, want only manifest.paths on cp1", verdicts(roots))
	}
}
