package step

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
)

// Validate returns what is missing or contradictory in a step that was read from a journal.
func (s *Step) Validate() error {
	if s == nil || s.Change() == nil {
		return errors.New("it is of no known kind")
	}
	alone := New(s.Phase, s.Change())
	alone.State = s.State
	alone.Fixes = s.Fixes
	switch {
	case !reflect.DeepEqual(alone, s):
		return errors.New("it is of several kinds")
	case !slices.Contains([]State{Planned, Begun, Applied, Undone, Unneeded}, s.State):
		return fmt.Errorf("its state is %q", s.State)
	case s.Phase < Preparing || s.Phase > Recreating:
		return fmt.Errorf("its phase is %d", s.Phase)
	}
	return s.Change().validate()
}

// require returns an error for a field that a step cannot do without.
func require(field string, present bool) error {
	if present {
		return nil
	}
	return fmt.Errorf("its %s is missing or invalid", field)
}

func requirePath(field, path string) error {
	return require(field, filepath.IsAbs(path))
}

// unconditional is part of the steps that are always made, and that only trying can tell about.
type unconditional struct{}

func (unconditional) check(*Target) error { return nil }

func (unconditional) narrow(context.Context, *Target) (bool, error) { return true, nil }
