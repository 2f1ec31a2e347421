// Package report renders findings, plans and explanations for people and for programs.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/redact"
)

// SchemaVersion is in every JSON object that kdoctor prints. Fields are added, never changed.
const SchemaVersion = 1

// Report is the result of check.
type Report struct {
	SchemaVersion int               `json:"schemaVersion"`
	Node          Node              `json:"node"`
	Nodes         []Node            `json:"nodes,omitempty"` // with --nodes; Node is then the first
	Access        *Access           `json:"access,omitempty"`
	Taken         time.Time         `json:"taken"`
	Notices       []string          `json:"notices,omitempty"`
	Findings      []finding.Finding `json:"findings"`

	Took time.Duration `json:"-"`
}

// Node is the machine that was examined.
type Node struct {
	Name       string      `json:"name"`
	Role       facts.Role  `json:"role"`
	Stage      facts.Stage `json:"stage"`
	Kubernetes string      `json:"kubernetes,omitempty"`
	Runtime    string      `json:"runtime,omitempty"`
}

// Access names the server and the credentials that were used.
type Access struct {
	Server     string `json:"server"`
	Kubeconfig string `json:"kubeconfig"`
	User       string `json:"user,omitempty"`
}

// AccessOf returns nil if the cluster was not reached.
func AccessOf(access facts.Access) *Access {
	if access.Server == "" {
		return nil
	}
	return &Access{redact.Printable(access.Server), redact.Printable(access.Kubeconfig), redact.Printable(access.User)}
}

func (a *Access) String() string { return a.Server + " with " + a.Kubeconfig }

// New puts findings under the heading of their snapshot.
func New(snapshot *facts.Snapshot, findings []finding.Finding) Report {
	node := snapshot.Node
	runtime := node.Runtime.CRI.Value
	if runtime.Name == "" && node.Runtime.Program.Version != "" {
		runtime.Name, runtime.Version = node.Runtime.Kind, node.Runtime.Program.Version
	}
	return Report{
		SchemaVersion: SchemaVersion, Taken: snapshot.Taken, Findings: append([]finding.Finding{}, findings...), Access: AccessOf(snapshot.Cluster.Access.Value),
		Node: Node{
			Name: redact.Printable(node.Name), Role: node.Role, Stage: node.Stage, Kubernetes: redact.Printable(node.Kubelet.Program.Version),
			Runtime: redact.Printable(strings.TrimSpace(runtime.Name + " " + strings.TrimPrefix(runtime.Version, "v"))),
		},
	}
}

// Formats lists the values of --output for check.
func Formats() []string { return []string{"text", "json", "yaml", "junit", "markdown", "prometheus"} }

// Write renders a report.
func (r Report) Write(out io.Writer, format string, style Style) error {
	switch format {
	case "json", "yaml":
		return Data(out, format, r)
	case "junit":
		return r.junit(out)
	}
	render := map[string]func(Style) string{"text": r.text, "markdown": r.markdown, "prometheus": r.prometheus}[format]
	_, err := io.WriteString(out, render(style))
	return err
}

// Data prints one object as JSON or YAML.
func Data(out io.Writer, format string, value any) error {
	if format == "yaml" {
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Has reports whether any finding has that status.
func (r Report) Has(status finding.Status) bool {
	return slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Status == status })
}

func (r Report) heading() string {
	if len(r.Nodes) > 0 {
		var names []string
		for _, node := range r.Nodes {
			names = append(names, node.Name)
		}
		return finding.JoinTruncated(names)
	}
	role := strings.ReplaceAll(string(r.Node.Role), "-", " ")
	if r.Node.Stage != facts.StageInitialized {
		role = map[facts.Stage]string{facts.StageNotANode: "not a node", facts.StageUninitialized: "before init or join"}[r.Node.Stage]
	}
	parts := []string{r.Node.Name, role, "Kubernetes " + r.Node.Kubernetes, r.Node.Runtime}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" || part == "Kubernetes " }), " · ")
}

func (r Report) totals() string {
	counts := map[string]int{}
	for _, f := range r.Findings {
		switch {
		case f.IsRootCause():
			counts["cause"]++
		case f.IsProblem() && len(f.CausedBy) > 0 && !f.Starting:
			counts["symptom"]++
		case f.Starting && f.IsProblem():
			counts["still starting"]++
		default:
			counts[map[finding.Status]string{finding.Warn: "warning", finding.Unknown: "unknown", finding.Pass: "passed", finding.Skip: "skipped"}[f.Status]]++
		}
	}
	var parts []string
	if !r.Has(finding.Fail) {
		parts = []string{"No failure"}
	}
	for i, kind := range []string{"cause", "symptom", "warning", "still starting", "unknown", "passed", "skipped"} {
		if n := counts[kind]; n > 1 && i < 3 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, kind))
		} else if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, kind))
		}
	}
	return strings.Join(parts, ", ")
}

// leading returns the findings that get a paragraph of their own, the gravest first.
func (r Report) leading(verbose bool) []finding.Finding {
	var shown []finding.Finding
	for _, status := range []finding.Status{finding.Fail, finding.Warn, finding.Unknown, finding.Pass, finding.Skip} {
		for _, f := range r.Findings {
			quiet := status == finding.Pass || status == finding.Skip
			if f.Status == status && (!quiet && len(f.CausedBy) == 0 || quiet && (verbose || f.Notable)) {
				shown = append(shown, f)
			}
		}
	}
	return shown
}

func place(evidence finding.Evidence) string {
	if evidence.Line > 0 {
		return fmt.Sprintf("%s:%d", evidence.Source, evidence.Line)
	}
	return evidence.Source
}
