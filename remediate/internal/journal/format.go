package journal

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/step"
)

var errNewer = errors.New("its journal is from a newer kdoctor")

// encode writes the current version, whichever was read.
func (r *Run) encode() ([]byte, error) {
	r.Version = version
	fields, err := fieldsOf(r)
	if err != nil {
		return nil, err
	}
	r.Checksum = checksum(fields)
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// fieldsOf returns a run as generic JSON.
func fieldsOf(r *Run) (map[string]any, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	err = json.Unmarshal(data, &fields)
	return fields, err
}

// checksum covers every other field. Keys are sorted, so it depends neither on the layout nor on Run's type.
func checksum(fields map[string]any) string {
	fields = maps.Clone(fields)
	delete(fields, "checksum")
	canonical, _ := json.Marshal(fields) // it came from JSON
	return fmt.Sprintf("sha256:%x", sha256.Sum256(canonical))
}

// decode accepts only what some release can have written. Undo runs as root on what it says.
func decode(data []byte) (*Run, error) {
	var stored map[string]any
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	// The version comes first, since a newer format may well not decode.
	if number, _ := stored["version"].(float64); number > version {
		return nil, fmt.Errorf("%w (version %v)", errNewer, number)
	}
	run := &Run{}
	if err := json.Unmarshal(data, run); err != nil {
		return nil, err
	}
	// A field that is unknown or missing does not survive the way back.
	understood, err := fieldsOf(run)
	if err != nil {
		return nil, err
	}
	if path, differs := firstDifference("", stored, understood); differs {
		return nil, fmt.Errorf("the field %s is unknown, missing or invalid", path)
	}
	hasChecksum := run.Version > 1 || run.Checksum != ""
	if hasChecksum && run.Checksum != checksum(stored) {
		return nil, errors.New("its checksum does not match")
	}
	return run, run.validate()
}

// firstDifference returns the path, as jq writes it, at which two JSON values differ.
func firstDifference(path string, a, b any) (string, bool) {
	if reflect.DeepEqual(a, b) {
		return "", false
	}
	childrenA, childrenB := children(a), children(b)
	keys := slices.Concat(slices.Collect(maps.Keys(childrenA)), slices.Collect(maps.Keys(childrenB)))
	slices.Sort(keys)
	for _, key := range keys {
		childA, inA := childrenA[key]
		childB, inB := childrenB[key]
		if inA != inB {
			return path + key, true
		}
		if below, differs := firstDifference(path+key, childA, childB); differs {
			return below, true
		}
	}
	return path, true
}

func children(value any) map[string]any {
	found := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			found["."+key] = child
		}
	case []any:
		for i, child := range value {
			found[fmt.Sprintf("[%d]", i)] = child
		}
	}
	return found
}

// validate finds contradictions. For version 1, which has no checksum, that is the only defense.
func (r *Run) validate() error {
	if r.Version < 1 || r.ID == "" {
		return errors.New("it is not a journal")
	}
	if r.Round < 0 || r.Round > len(r.Steps) {
		return fmt.Errorf("its latest round starts at step %d of %d", r.Round, len(r.Steps))
	}
	for i, s := range r.Steps {
		if err := s.Validate(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
		if slices.ContainsFunc(s.Fixes, func(index int) bool { return index < 0 || index >= len(r.Fixes) }) {
			return fmt.Errorf("step %d belongs to no fix", i+1)
		}
		if s.Issue != nil && s.State == step.Applied && len(s.Issue.Edits) == 0 {
			return fmt.Errorf("step %d has replaced a certificate, but lacks the old one", i+1)
		}
	}
	return r.validateStatus()
}

func (r *Run) validateStatus() error {
	has := func(state step.State) bool {
		return slices.ContainsFunc(r.Steps, func(s *step.Step) bool { return s.State == state })
	}
	var consistent bool
	switch r.Status {
	case fix.Running, fix.Superseded, fix.Undoing:
		consistent = true
	case fix.Done, fix.Unverified:
		// Steps stay planned only in a last round that was rolled back.
		consistent = len(r.Steps) > 0 && !has(step.Begun) && (!has(step.Planned) || has(step.Undone))
	case fix.Undone, fix.RolledBack:
		consistent = !has(step.Begun) && !has(step.Applied)
	default:
		return fmt.Errorf("its status is %q", r.Status)
	}
	if !consistent {
		return fmt.Errorf("its status is %q, which its steps contradict", r.Status)
	}
	return nil
}
