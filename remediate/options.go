package remediate

import (
	"context"
	"path/filepath"
	"time"

	"kdoctor/checks"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/gather"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/step"
)

// Options says which machine to act on, and how.
type Options struct {
	// Gather says how to read the machine. Every file that a fix reads or writes is below its Root.
	Gather gather.Options
	// Checks says which checks run, and which findings the user has accepted.
	Checks checks.Options
	// VerifyTimeout is how long to wait for a fix to take effect.
	VerifyTimeout time.Duration
	// DryRun stops after the plan is shown.
	DryRun bool
	// UI is required by Fix and Undo.
	UI fix.UI

	// The rest defaults to the real thing. A test must replace Collect, Run and Env, since a
	// Root redirects only files.

	// StateDir has the journals.
	StateDir string
	// Collect takes a snapshot.
	Collect func(context.Context) *facts.Snapshot
	// Run runs the node's programs.
	Run step.Runner
	// Env connects to systemd, the container runtime, etcd and the API server.
	Env step.Env

	pollInterval time.Duration
}

func (o Options) withDefaults() Options {
	if o.StateDir == "" {
		o.StateDir = filepath.Join(o.Gather.Root, journal.DefaultDir())
	}
	if o.Collect == nil {
		o.Collect = func(ctx context.Context) *facts.Snapshot { return gather.Snapshot(ctx, o.Gather) }
	}
	if o.Run == nil {
		o.Run = runProgram
	}
	if o.Env == nil {
		o.Env = liveEnv{options: o.Gather}
	}
	if o.pollInterval == 0 {
		o.pollInterval = defaultPollInterval
	}
	return o
}

func (o Options) newOutcome() *fix.Outcome {
	// The lists are empty rather than nil, so that the JSON has [] and never null.
	return &fix.Outcome{DryRun: o.DryRun, Fixes: []fix.Fix{}, Steps: []fix.Description{}}
}
