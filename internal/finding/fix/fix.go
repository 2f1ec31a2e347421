// Package fix describes, as plain data, what kdoctor fix and kdoctor undo were asked to do and what
// they did. Package remediate produces these values, and the commands print them.
package fix

import (
	"context"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// UI is the person, or the script, that asked for a fix or an undo.
type UI interface {
	// Approve shows a plan. It returns an error if the plan must not be applied.
	Approve(context.Context, *Plan) error
	// Doing announces a step just before it runs.
	Doing(step string)
	// Waiting says what verification is still waiting for.
	Waiting(what string)
}

// Plan is what one round of a fix, or an undo, will do.
type Plan struct {
	Fixes  []Fix
	Steps  []Description
	Notes  []string
	Access facts.Access // the cluster that it acts on
	Undo   bool         // it reverts the fixes
}

// Fix is one remedy in a plan, and what became of it.
type Fix struct {
	ID      checkid.ID `json:"id"`
	Subject string     `json:"subject"`
	Title   string     `json:"title"`
	Result  Result     `json:"result"`
	Detail  string     `json:"detail,omitempty"`
	// Remains names the findings that keep an applied fix from being verified.
	Remains []finding.Ref `json:"remains,omitempty"`
}

// Result is what became of a Fix.
type Result string

// The results. Journals and the JSON output store them.
const (
	Planned   Result = "planned"
	Unchanged Result = "unchanged" // there was nothing to do
	Refused   Result = "refused"   // it could not be planned safely
	Verified  Result = "verified"
	Failed    Result = "failed"
)

// Description says what one step will do. It is free of secrets.
type Description struct {
	Text     string `json:"description"`
	Diff     string `json:"diff,omitempty"`
	Restarts string `json:"restarts,omitempty"` // a unit, a static pod or an add-on
	// AlsoRestarts has the units that systemd restarts along with that one.
	AlsoRestarts []string `json:"alsoRestarts,omitempty"`
}

// Outcome is what a fix or an undo did, also when it ends in an error.
type Outcome struct {
	Changed    bool          `json:"changed"`
	DryRun     bool          `json:"dryRun"`
	Run        string        `json:"run,omitempty"`
	RolledBack bool          `json:"rolledBack,omitempty"`
	Fixes      []Fix         `json:"fixes"`
	Steps      []Description `json:"steps"`
	Notes      []string      `json:"notes,omitempty"`
	// Unrelated names the root causes that are left, and have nothing to do with the selected fixes.
	Unrelated []finding.Ref `json:"unrelated,omitempty"`

	UndoCommand string            `json:"-"`
	FollowUps   []string          `json:"-"` // those of Notes that tell the user what to do next
	Snapshot    *facts.Snapshot   `json:"-"` // the last one that was collected
	Findings    []finding.Finding `json:"-"` // of that snapshot
}
