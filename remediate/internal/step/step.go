// Package step has the kinds of change that a fix can make to a node or its cluster. Each is plain
// data with all that is needed to revert it, and journals store it as it is: the JSON tags and the
// meaning of the fields are a stored format.
package step

import (
	"context"
	"fmt"
	"slices"

	"kdoctor/internal/finding/fix"
)

// Change is one kind of step. Both directions must be safe to repeat: after a crash it is not known
// how far one got.
type Change interface {
	describe() fix.Description
	// validate finds what a damaged journal has left out.
	validate() error
	// check finds, without changing anything, why apply would fail.
	check(*Target) error
	// narrow drops the parts that are in effect already, so that undo leaves them. It reports whether any is left.
	narrow(context.Context, *Target) (bool, error)
	apply(context.Context, *Target) error
	undo(context.Context, *Target) error
}

// Phase orders the steps of a plan, so that a daemon restarts once, after all that it reads has changed.
type Phase int

// The phases. Journals store these numbers, so they never change.
const (
	Preparing         Phase = 0
	Editing           Phase = 1
	Enabling          Phase = 2
	RestartingRuntime Phase = 3
	RestartingKubelet Phase = 4
	RestartingPods    Phase = 5
	Patching          Phase = 6
	Recreating        Phase = 7
)

// Restarts reports whether a step only makes others take effect, and so is repeated after they are undone.
func (p Phase) Restarts() bool { return p >= RestartingRuntime && p != Patching }

// NeedsCluster reports whether a step acts through the API server or etcd.
func (p Phase) NeedsCluster() bool { return p >= Patching }

// State is how far a step has come.
type State string

// The states. Begun is written to the journal before the step acts.
const (
	Planned  State = ""
	Begun    State = "begun"
	Applied  State = "applied"
	Undone   State = "undone"
	Unneeded State = "unneeded" // it was in effect already, and is not this run's to undo
)

// Finished reports whether there is nothing left to apply.
func (s State) Finished() bool { return s == Applied || s == Unneeded }

// Step is a Change as the journal stores it. Exactly one of its pointers is set.
type Step struct {
	Phase Phase `json:"phase"`
	State State `json:"state,omitempty"`
	Fixes []int `json:"fixes,omitempty"` // the indexes of the fixes that need it; version 1 has none

	File        *FileEdit      `json:"file,omitempty"`
	Sysctl      *SysctlWrite   `json:"sysctl,omitempty"`
	Command     *Command       `json:"command,omitempty"`
	NftRule     *NftRule       `json:"nftRule,omitempty"`
	Issue       *Issuance      `json:"issue,omitempty"`
	Enable      *UnitEnabling  `json:"enable,omitempty"`
	RestartUnit *UnitRestart   `json:"restartUnit,omitempty"`
	RestartPod  *PodRestart    `json:"restartPod,omitempty"`
	Node        *NodeEdit      `json:"node,omitempty"`
	Object      *ObjectEdit    `json:"object,omitempty"`
	ConfigMap   *ConfigMapEdit `json:"configMap,omitempty"`
	Recreate    *PodRecreation `json:"recreate,omitempty"`
	EtcdBackup  *EtcdBackup    `json:"etcdBackup,omitempty"`
	EtcdPeer    *EtcdPeer      `json:"etcdPeer,omitempty"`
}

// New returns a planned step.
func New(phase Phase, change Change) *Step {
	s := &Step{Phase: phase}
	switch change := change.(type) {
	case *FileEdit:
		s.File = change
	case *SysctlWrite:
		s.Sysctl = change
	case *Command:
		s.Command = change
	case *NftRule:
		s.NftRule = change
	case *Issuance:
		s.Issue = change
	case *UnitEnabling:
		s.Enable = change
	case *UnitRestart:
		s.RestartUnit = change
	case *PodRestart:
		s.RestartPod = change
	case *NodeEdit:
		s.Node = change
	case *ObjectEdit:
		s.Object = change
	case *ConfigMapEdit:
		s.ConfigMap = change
	case *PodRecreation:
		s.Recreate = change
	case *EtcdBackup:
		s.EtcdBackup = change
	case *EtcdPeer:
		s.EtcdPeer = change
	default:
		panic(fmt.Sprintf("Step has no field for %T", change))
	}
	return s
}

// Change returns nil for a kind that this release does not know.
func (s *Step) Change() Change {
	switch {
	case s.File != nil:
		return s.File
	case s.Sysctl != nil:
		return s.Sysctl
	case s.Command != nil:
		return s.Command
	case s.NftRule != nil:
		return s.NftRule
	case s.Issue != nil:
		return s.Issue
	case s.Enable != nil:
		return s.Enable
	case s.RestartUnit != nil:
		return s.RestartUnit
	case s.RestartPod != nil:
		return s.RestartPod
	case s.Node != nil:
		return s.Node
	case s.Object != nil:
		return s.Object
	case s.ConfigMap != nil:
		return s.ConfigMap
	case s.Recreate != nil:
		return s.Recreate
	case s.EtcdBackup != nil:
		return s.EtcdBackup
	case s.EtcdPeer != nil:
		return s.EtcdPeer
	}
	return nil
}

// AddFixes notes fixes that need the step.
func (s *Step) AddFixes(indexes ...int) {
	s.Fixes = slices.Concat(s.Fixes, indexes)
	slices.Sort(s.Fixes)
	s.Fixes = slices.Compact(s.Fixes)
}

// Check returns the reason why Apply would fail, as far as that can be told without trying.
func (s *Step) Check(t *Target) error { return s.Change().check(t) }

// Narrow must come before the first Apply. It reports whether anything is left to change.
func (s *Step) Narrow(ctx context.Context, t *Target) (bool, error) { return s.Change().narrow(ctx, t) }

// Edits returns the step's changes to files. Those of a certificate are known only once it is issued.
func (s *Step) Edits() []*FileEdit {
	switch {
	case s.File != nil:
		return []*FileEdit{s.File}
	case s.Issue != nil:
		return s.Issue.Edits
	}
	return nil
}

// Apply makes the change. The caller records the step's state.
func (s *Step) Apply(ctx context.Context, t *Target) error { return s.Change().apply(ctx, t) }

// Undo reverts the change, or repeats it if it is a restart. The caller records the step's state.
func (s *Step) Undo(ctx context.Context, t *Target) error { return s.Change().undo(ctx, t) }

// Describe says what Apply will do.
func (s *Step) Describe() fix.Description { return s.Change().describe() }

// DescribeUndo says what Undo will do.
func (s *Step) DescribeUndo() fix.Description {
	description := s.Describe()
	switch {
	case s.RestartUnit != nil:
		return s.RestartUnit.describeUndo()
	case s.RestartPod != nil && s.RestartPod.NotOnUndo:
		return leftRunning(s.RestartPod.Component)
	case s.Phase.Restarts():
		return description
	case s.File != nil:
		return s.File.describeUndo()
	}
	return fix.Description{Text: "Revert: " + description.Text, Restarts: description.Restarts}
}
