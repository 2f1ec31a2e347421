package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"kdoctor/internal/finding"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (r Report) junit(out io.Writer) error {
	suite := junitSuite{Name: "kdoctor " + r.Node.Name, Tests: len(r.Findings)}
	for _, f := range r.Findings {
		details := &page{}
		details.finding(f, nil)
		test, message := junitCase{Name: strings.TrimSpace(string(f.ID) + " " + f.Subject), Class: cmp.Or(f.Node, r.Node.Name)}, &junitMessage{f.Summary, details.String()}
		switch f.Status {
		case finding.Fail:
			test.Failure, suite.Failures = message, suite.Failures+1
		case finding.Unknown:
			test.Error, suite.Errors = message, suite.Errors+1
		case finding.Skip:
			test.Skipped, suite.Skipped = &junitMessage{Message: f.Summary}, suite.Skipped+1
		default:
			test.Output = details.String()
		}
		suite.Cases = append(suite.Cases, test)
	}
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, data)
	}
	return err
}

// plain keeps text from being read as markup, a link or a mention.
func plain(text string) string {
	return strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", "&lt;", ">", "&gt;", "&", "&amp;", "|", `\|`, "~", `\~`, "#", `\#`, "@", "&#64;").Replace(text)
}

func (r Report) markdown(style Style) string {
	var out strings.Builder
	fmt.Fprintf(&out, "## kdoctor: %s\n\n%s.\n", plain(r.heading()), r.totals())
	for _, f := range r.leading(style.Verbose) {
		mark, _ := look(f)
		fmt.Fprintf(&out, "\n### %s %s (`%s`)\n\n", mark, plain(where(f)), f.ID)
		for _, evidence := range f.Evidence {
			fmt.Fprintf(&out, "- **%s**: %s\n", plain(place(evidence)), plain(evidence.Detail))
		}
		for _, symptom := range slices.DeleteFunc(finding.Symptoms(r.Findings, f), func(s finding.Finding) bool { return !s.IsProblem() }) {
			fmt.Fprintf(&out, "- Symptom: %s (`%s`)\n", plain(where(symptom)), symptom.ID)
		}
		if f.Advice != "" {
			fmt.Fprintf(&out, "\n%s\n", plain(f.Advice))
		}
		if f.Fix != nil {
			fmt.Fprintf(&out, "\nFix: `sudo %s`\n", f.Fix.Command)
		}
	}
	return out.String()
}

// prometheus has no label for subjects or summaries, which would make new series without end.
func (r Report) prometheus(Style) string {
	var out strings.Builder
	gauge := func(name, help string) {
		fmt.Fprintf(&out, "# HELP kdoctor_%s %s\n# TYPE kdoctor_%s gauge\n", name, help, name)
	}
	counts, causes := map[string]map[finding.Status]int{}, 0
	var ids []string
	for _, f := range r.Findings {
		if counts[string(f.ID)] == nil {
			counts[string(f.ID)], ids = map[finding.Status]int{}, append(ids, string(f.ID))
		}
		if counts[string(f.ID)][f.Status]++; f.IsRootCause() {
			causes++
		}
	}
	gauge("findings", "Findings of each check, by status.")
	for _, id := range ids {
		for _, status := range []finding.Status{finding.Pass, finding.Warn, finding.Fail, finding.Skip, finding.Unknown} {
			fmt.Fprintf(&out, "kdoctor_findings{id=%q,status=%q} %d\n", id, status, counts[id][status])
		}
	}
	gauge("root_causes", "Failures that no other failure explains.")
	fmt.Fprintf(&out, "kdoctor_root_causes %d\n", causes)
	gauge("last_run_timestamp_seconds", "When the node was examined.")
	fmt.Fprintf(&out, "kdoctor_last_run_timestamp_seconds %d\n", r.Taken.Unix())
	return out.String()
}
