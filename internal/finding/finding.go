// Package finding holds the result of a check, and links symptoms to their causes.
package finding

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// Status is the verdict of a finding.
type Status string

// The verdicts.
const (
	Pass    Status = "pass"
	Warn    Status = "warn"
	Fail    Status = "fail"
	Skip    Status = "skip"
	Unknown Status = "unknown"
)

// Finding is what one check says about one subject.
type Finding struct {
	ID       checkid.ID `json:"id"`
	Subject  string     `json:"subject"`
	Status   Status     `json:"status"`
	Summary  string     `json:"summary"`
	Evidence []Evidence `json:"evidence"`
	Advice   string     `json:"advice,omitempty"`
	CausedBy []Ref      `json:"causedBy"`
	Fix      *Fix       `json:"fix,omitempty"`
	Starting bool       `json:"starting,omitempty"` // it is expected to clear by itself shortly
	Node     string     `json:"node,omitempty"`
	Nodes    []string   `json:"nodes,omitempty"`

	Remedy   *remedy.Remedy `json:"-"`
	Suspects []Ref          `json:"-"` // each becomes a cause if it fails
	Aliases  []string       `json:"-"` // other subjects by which a Ref finds it
	Notable  bool           `json:"-"` // a pass that answers a common worry, and so is shown
	Shared   bool           `json:"-"` // it is about the cluster, whichever node saw it
}

// Evidence is one fact behind a finding.
type Evidence struct {
	Source string `json:"source"`
	Line   int    `json:"line,omitempty"`
	Detail string `json:"detail"`
}

// Ref names a finding. As a suspect, an empty Subject means any, and an empty Node the same one.
type Ref struct {
	ID      checkid.ID `json:"id"`
	Subject string     `json:"subject"`
	Node    string     `json:"node,omitempty"`
}

// Fix is how to have kdoctor mend a finding.
type Fix struct {
	Command string `json:"command"`
}

// New makes a finding.
func New(status Status, subject, format string, args ...any) Finding {
	return Finding{Status: status, Subject: subject, Summary: fmt.Sprintf(format, args...)}
}

// Ref returns the name of the finding.
func (f Finding) Ref() Ref { return Ref{ID: f.ID, Subject: f.Subject, Node: f.Node} }

// IsRootCause reports whether the finding fails for no other finding's sake.
func (f Finding) IsRootCause() bool { return f.Status == Fail && len(f.CausedBy) == 0 }

// IsProblem reports whether the finding fails or warns.
func (f Finding) IsProblem() bool { return f.Status == Fail || f.Status == Warn }

// Evidencef adds evidence.
func (f Finding) Evidencef(source, format string, args ...any) Finding {
	return f.WithEvidence(Evidence{Source: source, Detail: fmt.Sprintf(format, args...)})
}

// SettingEvidencef adds evidence from the place where a setting is made.
func (f Finding) SettingEvidencef(setting facts.Setting, format string, args ...any) Finding {
	if setting.Source == "" {
		setting.Source = "built-in default"
	}
	return f.WithEvidence(Evidence{Source: setting.Source, Line: setting.Line, Detail: fmt.Sprintf(format, args...)})
}

// WithEvidence adds evidence that it does not have yet.
func (f Finding) WithEvidence(evidence ...Evidence) Finding {
	f.Evidence = slices.Clip(f.Evidence)
	for _, one := range evidence {
		if !slices.Contains(f.Evidence, one) {
			f.Evidence = append(f.Evidence, one)
		}
	}
	return f
}

// Advise sets the next step.
func (f Finding) Advise(format string, args ...any) Finding {
	f.Advice = fmt.Sprintf(format, args...)
	return f
}

// Because names findings that, if they fail, explain this one.
func (f Finding) Because(suspects ...[]Ref) Finding {
	f.Suspects = slices.Concat(append(suspects, f.Suspects)...)
	return f
}

// WithAliases adds names by which other findings may suspect this one.
func (f Finding) WithAliases(aliases ...string) Finding {
	f.Aliases = slices.Concat(f.Aliases, aliases)
	return f
}

// WithFix attaches a fix.
func (f Finding) WithFix(fix remedy.Remedy) Finding {
	f.Remedy = &fix
	return f
}

// StartingIf marks a failure that is normal while something starts. Unless a cause is found, it
// becomes a warning.
func (f Finding) StartingIf(starting bool) Finding {
	f.Starting = starting && f.Status == Fail
	return f
}

// AlwaysShow marks a pass that is worth showing.
func (f Finding) AlwaysShow() Finding {
	f.Notable = true
	return f
}

// Any refers to every finding of those checks.
func Any(ids ...checkid.ID) []Ref { return About("", ids...) }

// About refers to the findings of those checks that concern a subject.
func About(subject string, ids ...checkid.ID) []Ref {
	refs := make([]Ref, len(ids))
	for i, id := range ids {
		refs[i] = Ref{ID: id, Subject: subject}
	}
	return refs
}

// On moves references to a node.
func On(node string, refs ...[]Ref) []Ref {
	moved := slices.Concat(refs...)
	for i := range moved {
		moved[i].Node = node
	}
	return moved
}

// JoinTruncated names the first of any number of things.
func JoinTruncated(names []string) string {
	const shown = 3
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
