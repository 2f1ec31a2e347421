package checks

import (
	"slices"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func TestOneMachineUnderTwoNamesIsNoClone(t *testing.T) {
	for boot, want := range map[string]string{"first": "unknown nodes.reached", "second": "fail nodes.unique"} {
		var fleet MultiNode
		one, other := fixtures.Snapshot(t, "healthy"), fixtures.Snapshot(t, "healthy")
		one.Node.Machine.BootID, other.Node.Machine.BootID = "first", boot
		fleet.Add("cp1", one)
		fleet.Add("192.0.2.11", other)
		if got := verdicts(fleet.Run(Options{Only: []string{"nodes"}})); len(got) == 0 || got[0] != want {
			t.Errorf("boot ID %s: got %v", boot, got)
		}
	}
}

func TestControlPlanesMayListASetInAnyOrder(t *testing.T) {
	for _, c := range []struct {
		flag, one, other string
		differ           bool
	}{
		{"feature-gates", "A=true,B=false", "B=false, A=true", false},
		{"feature-gates", "A=true,B=false", "A=true,B=true", true},
		{"enable-admission-plugins", "A,B", "B,A", false},
		{"authorization-mode", "Node,RBAC", "RBAC,Node", true},
	} {
		var fleet MultiNode
		for name, value := range map[string]string{"cp1": c.one, "cp2": c.other} {
			s := fixtures.Snapshot(t, "healthy")
			manifest := s.Node.Manifest(facts.APIServer)
			s.Node.Name, manifest.Flags = name, append(manifest.Flags, facts.Setting{Name: c.flag, Value: value})
			fleet.Add(name, s)
		}
		if got := verdicts(fleet.Run(Options{Only: []string{"nodes.control-planes"}})); slices.Contains(got, "warn nodes.control-planes") != c.differ {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
