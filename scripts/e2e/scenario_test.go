//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	tagDestructive = "destructive"
	tagNoCluster   = "no-cluster"
	profilePrefix  = "profile="
)

// variant is a kind of cluster. The zero value leaves the choice to the lab and the caller's environment.
type variant struct {
	name string
	tag  string // of the scenarios that also run on it
	env  string
}

var variants = []variant{
	{name: "k8s-1.29", tag: "core", env: "LAB_K8S=1.29.4"},
	{name: "k8s-1.24", tag: "core", env: "LAB_K8S=1.24.3"},
	{name: "containerd-2.4", tag: "runtime", env: "LAB_CONTAINERD=2.4.2"},
}

type scenario struct {
	name, file string
	tags       []string
	variant    variant
}

func (s scenario) has(tag string) bool { return slices.Contains(s.tags, tag) }

// profile is the value for LAB_PROFILE, if the scenario has one.
func (s scenario) profile() string {
	for _, tag := range s.tags {
		if name, ok := strings.CutPrefix(tag, profilePrefix); ok {
			return name
		}
	}
	return ""
}

func (s scenario) title() string {
	if s.variant.name == "" {
		return s.name
	}
	return s.name + "@" + s.variant.name
}

func readScenario(file string) (scenario, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return scenario{}, err
	}
	s := scenario{name: strings.TrimSuffix(filepath.Base(file), ".txtar"), file: file}
	firstLine, _, _ := strings.Cut(string(text), "\n")
	// A scenario without tags starts with its description, which is a sentence.
	if !strings.HasSuffix(firstLine, ".") {
		s.tags = strings.Fields(strings.TrimPrefix(firstLine, "#"))
	}
	if s.profile() != "" {
		s.tags = append(s.tags, tagNoCluster)
	}
	return s, nil
}

func namedScenarios(names []string) ([]scenario, error) {
	var scenarios []scenario
	for _, name := range names {
		s, err := readScenario(filepath.Join("scenarios", name+".txtar"))
		if err != nil {
			return nil, err
		}
		scenarios = append(scenarios, s)
	}
	return scenarios, nil
}

// taggedScenarios returns those with the tag, or all if it is empty.
func taggedScenarios(tag string) ([]scenario, error) {
	files, err := filepath.Glob("scenarios/*.txtar")
	if err != nil {
		return nil, err
	}
	var scenarios []scenario
	for _, file := range files {
		s, err := readScenario(file)
		if err != nil {
			return nil, err
		}
		if tag == "" || s.has(tag) {
			scenarios = append(scenarios, s)
		}
	}
	if len(scenarios) == 0 {
		return nil, fmt.Errorf("no scenario has the tag %q", tag)
	}
	return scenarios, nil
}

func withVariants(scenarios []scenario) []scenario {
	all := slices.Clone(scenarios)
	for _, v := range variants {
		for _, s := range scenarios {
			if s.has(v.tag) {
				s.variant = v
				all = append(all, s)
			}
		}
	}
	return all
}
