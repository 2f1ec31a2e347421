package capability

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheTableHasNoCycle(t *testing.T) {
	earlier := map[Kind]bool{}
	for _, definition := range Table() {
		for _, need := range definition.Needs {
			if !earlier[need.Kind] {
				t.Errorf("%s needs %s, which must come before it", definition.Kind, need.Kind)
			}
		}
		if earlier[definition.Kind] {
			t.Errorf("%s is defined twice", definition.Kind)
		}
		earlier[definition.Kind] = true
	}
}

func TestSignsAreInLowerCase(t *testing.T) {
	for _, definition := range Table() {
		for _, sign := range definition.Signs {
			if sign != strings.ToLower(sign) {
				t.Errorf("%s: %q can never match", definition.Kind, sign)
			}
		}
	}
}

func TestWalkPassesOnTheNameTheNodeAndWhatTheErrorPointsTo(t *testing.T) {
	walk := func(start Kind, errorText string) map[Kind]bool {
		pointed := map[Kind]bool{}
		NewGraph().Walk(Capability{Kind: start, Name: "etcd", Node: "cp2"}, errorText, func(c Capability, pointedTo bool) {
			if c.Name != "etcd" || c.Node != "cp2" {
				t.Errorf("visited %+v", c)
			}
			pointed[c.Kind] = pointedTo
		})
		return pointed
	}
	want := map[Kind]bool{Inputs: false, Manifest: false, Certificates: true, Kubeconfig: false, Reloaded: false, FreePort: false}
	if diff := cmp.Diff(want, walk(Inputs, "X509: malformed")); diff != "" {
		t.Error(diff)
	}
	if !walk(Running, "connection refused")[Manifest] {
		t.Error("a client's error should point to all that its server needs")
	}
}
