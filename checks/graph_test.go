package checks

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/fixtures"
)

// usesOfCapabilities returns the IDs of the checks that break each kind, and of those that require it.
func usesOfCapabilities(t *testing.T) (breakers, requirers map[capability.Kind][]string) {
	breakers, requirers = map[capability.Kind][]string{}, map[capability.Kind][]string{}
	for _, c := range All() {
		for _, kind := range c.Breaks {
			breakers[kind] = append(breakers[kind], string(c.ID))
		}
	}
	for _, name := range fixtures.Names(t) {
		withRecording(t, name, func(r *recording) {
			for _, f := range check.Filter(r.findings, finding.Finding.IsProblem) {
				for _, kind := range f.Links.Broken {
					breakers[kind] = append(breakers[kind], string(f.ID))
				}
				for _, required := range f.Links.Required {
					requirers[required.Kind] = append(requirers[required.Kind], string(f.ID))
				}
			}
		})
	}
	return breakers, requirers
}

func TestTheTableDefinesEveryCapabilityInUse(t *testing.T) {
	t.Parallel()
	graph := capability.NewGraph()
	breakers, requirers := usesOfCapabilities(t)
	maps.Copy(breakers, requirers)
	for kind, ids := range breakers {
		if _, defined := graph[kind]; !defined {
			t.Errorf("%s uses %s, which the table lacks", ids[0], kind)
		}
	}
}

func TestTheGraphInTheManualComesFromTheTable(t *testing.T) {
	t.Parallel()
	breakers, requirers := usesOfCapabilities(t)
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}

	var page strings.Builder
	page.WriteString("# Capabilities\n\n" +
		"A fault breaks a capability, and a symptom requires one. A failure explains a symptom if it breaks what that\n" +
		"requires, or anything that this needs in turn. [Causes](causes.md) has the other rules.\n\n" +
		"This page is generated from `internal/finding/capability`. What only some findings of a check break, and all\n" +
		"that findings require, is listed as far as the recorded snapshots show it.\n\n" +
		"| Capability | Holds if | Needs | Broken by | Required by |\n|---|---|---|---|---|\n")
	for _, definition := range capability.Table() {
		var needs []string
		for _, need := range definition.Needs {
			needs = append(needs, strings.TrimSuffix(string(need.Kind)+"("+need.Name+")", "()"))
		}
		fmt.Fprintf(&page, "| %s | %s | %s | %s | %s |\n", definition.Kind, definition.Meaning,
			strings.Join(needs, ", "), list(breakers[definition.Kind]), list(requirers[definition.Kind]))
	}
	fixtures.Golden(t, "docs/capabilities.md", page.String())
}
