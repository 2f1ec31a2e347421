package checks

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
)

// verdictOf is all of a finding except its words, so that rewording leaves it alone.
func verdictOf(f finding.Finding) string {
	text := fmt.Sprintf("  %s %q", f.Status, f.Subject)
	if f.Starting {
		text += " starting"
	}
	if f.Notable {
		text += " shown"
	}
	if len(f.Nodes) > 0 {
		text += fmt.Sprint(" on ", f.Nodes)
	}
	if f.Advice != "" {
		text += " advice"
	}
	for _, evidence := range f.Evidence {
		if strings.HasPrefix(evidence.Source, "/") {
			text += fmt.Sprintf(" %s:%d", evidence.Source, evidence.Line)
		} else {
			text += " evidence"
		}
	}
	text += "\n"
	for _, cause := range f.CausedBy {
		text += strings.TrimRight(fmt.Sprintf("    caused by %s %q %s", cause.ID, cause.Subject, cause.Node), " ") + "\n"
	}
	if f.Fix != nil {
		text += fmt.Sprintf("    %s (opt-in: %t, needs its flag: %t)\n", f.Fix.Command, f.Remedy.OptIn, f.Remedy.FlagRequired)
		for _, action := range f.Remedy.Actions {
			text += "      " + reflect.TypeOf(action).Name()
			for _, field := range reflect.ValueOf(action).Fields() {
				value, _ := json.Marshal(field.Interface())
				text += " " + string(value)
			}
			text += "\n"
		}
	}
	return text
}

// messagesOf is the words of a finding.
func messagesOf(f finding.Finding) string {
	text := fmt.Sprintf("  %s: %s\n", f.Status, f.Summary)
	for _, evidence := range f.Evidence {
		text += fmt.Sprintf("    %s:%d  %s\n", evidence.Source, evidence.Line, evidence.Detail)
	}
	if f.Advice != "" {
		text += "    advice: " + f.Advice + "\n"
	}
	if f.Fix != nil {
		text += "    fix: " + f.Remedy.Title + "\n"
	}
	if f.Fix != nil && f.Remedy.Note != "" {
		text += "    note: " + f.Remedy.Note + "\n"
	}
	return text
}

// runAll returns the findings of every recording alone, and beside a healthy node as with --nodes.
func runAll(t *testing.T) map[string][]finding.Finding {
	results := map[string][]finding.Finding{}
	worker := fixtures.Snapshot(t, "healthy-2")
	controlPlane := fixtures.Snapshot(t, "healthy")
	for _, name := range fixtures.Names(t) {
		withRecording(t, name, func(r *recording) {
			partner := worker
			if r.snapshot.Node.Name == worker.Node.Name {
				partner = controlPlane
			}
			results[name] = r.findings
			results[name+"+partner"] = runTogether(r.snapshot, partner)
		})
	}
	return results
}

// runTogether returns the problems of two nodes, and all findings of the checks that compare them.
func runTogether(first, second *facts.Snapshot) []finding.Finding {
	var nodes MultiNode
	nodes.Add("first", first)
	nodes.Add("second", second)
	return check.Filter(nodes.Run(Options{}), func(f finding.Finding) bool {
		return f.IsProblem() || f.ID.Group() == "nodes"
	})
}

// answersOf lists each distinct answer of a check once, under the recordings that get it.
func answersOf(id string, results map[string][]finding.Finding, format func(finding.Finding) string) string {
	var answers []string
	givenTo := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		answer := ""
		for i := range results[name] {
			if string(results[name][i].ID) == id {
				answer += format(results[name][i])
			}
		}
		if answer == "" {
			continue
		}
		if givenTo[answer] == nil {
			answers = append(answers, answer)
		}
		givenTo[answer] = append(givenTo[answer], name)
	}
	commonest := slices.MaxFunc(answers, func(a, b string) int { return len(givenTo[a]) - len(givenTo[b]) })
	text := ""
	for _, answer := range answers {
		names := givenTo[answer]
		if answer == commonest { // a recording that leaves this group shows up in another
			names = []string{"all others"}
		}
		text += id + " in " + strings.Join(names, " ") + "\n" + answer
	}
	return text + "\n"
}

func TestGoldenFindings(t *testing.T) {
	t.Parallel()
	results := runAll(t)
	verdicts := ""
	messages := map[string]string{}
	for _, c := range All() {
		id := string(c.ID)
		verdicts += answersOf(id, results, verdictOf)
		messages[c.ID.Group()] += answersOf(id, results, messagesOf)
	}
	fixtures.Golden(t, "testdata/golden/verdicts.txt", verdicts)
	for group, text := range messages {
		fixtures.Golden(t, "testdata/golden/messages/"+group+".txt", text)
	}
}
