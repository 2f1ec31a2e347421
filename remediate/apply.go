package remediate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// stepTimeout covers a daemon's restart, and the API's return after a move.
const stepTimeout = 4 * time.Minute

// applyAll carries out the steps that are left, recording each before it begins. A step that has
// begun is finished, whatever interrupts.
func (m *machine) applyAll(ctx context.Context, tell func(string)) error {
	for _, s := range m.run.Steps {
		if m.patient = m.patient || s.Phase.restarts(); s.State == applied {
			continue
		} else if err := ctx.Err(); err != nil {
			return err
		}
		s.State = begun
		if err := m.run.save(); err != nil {
			return err
		}
		text := s.change().describe().Text
		tell(text)
		if err := m.within(ctx, s, s.change().apply); err != nil {
			return fmt.Errorf("%s: %w", text, err)
		}
		s.State = applied
		if err := m.run.save(); err != nil {
			return err
		}
	}
	return nil
}

// within gives a step its time. One that waits for the API may be interrupted.
func (m *machine) within(ctx context.Context, s *step, do func(context.Context, *machine) error) error {
	if s.Phase < patching {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		err := do(ctx, m)
		if err == nil || s.Phase < patching || !m.patient || !passing(err) {
			return err
		}
		m.client = nil
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return err
		}
	}
}

// passing reports whether an error is that of a server which is not up yet.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return refusal.ErrStatus.Code >= http.StatusInternalServerError
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, errNoAPI) || errors.Is(err, errNotUp) || errors.Is(err, io.EOF)
}

// conflicts returns the files that somebody else has changed. Where a run edits a file twice, only
// the edit that comes first can tell.
func conflicts(steps []*step) error {
	var errs []error
	seen := map[string]bool{}
	for _, s := range steps {
		edits := []*fileEdit{s.File}
		if s.Issue != nil {
			edits = s.Issue.Edits
		}
		for _, edit := range edits {
			if edit != nil && !seen[edit.Path] {
				seen[edit.Path], errs = true, append(errs, edit.conflict())
			}
		}
	}
	return errors.Join(errs...)
}

// toUndo returns the steps that have had an effect, in the order in which they are taken back:
// the changes last to first, and then the restarts that make that count.
func toUndo(steps []*step) []*step {
	var changes, restarts []*step
	for _, s := range steps {
		switch {
		case s.State != begun && s.State != applied:
		case s.Phase.restarts():
			restarts = append(restarts, s)
		default:
			changes = slices.Insert(changes, 0, s)
		}
	}
	slices.SortStableFunc(restarts, func(a, b *step) int { return int(a.Phase - b.Phase) })
	return append(changes, restarts...)
}

// undoAll goes on past a step that fails. One that needs the API gets a second try once the
// restored files may have brought that back, and pods are recreated only after that.
func (m *machine) undoAll(ctx context.Context, steps []*step, final Status, tell func(string)) error {
	m.run.Status = Undoing
	_ = m.run.save() // with a full disk, taking the changes back matters more than the record
	var errs []error
	var deferred, last []*step
	try := func(s *step, mayDefer bool) {
		if ctx.Err() != nil {
			return
		}
		text := reversed(s).Text
		tell(text)
		switch err := m.within(ctx, s, s.change().undo); {
		case err == nil && (len(errs) == 0 || !s.Phase.restarts()): // else the next try must restart again
			s.State = undone
			_ = m.run.save()
		case mayDefer && s.Phase == patching && passing(err):
			deferred = append(deferred, s)
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", text, err))
		}
	}
	m.patient = false
	for _, s := range toUndo(steps) {
		if s.Phase == recreating {
			last = append(last, s)
		} else {
			try(s, true)
		}
	}
	m.client, m.patient = nil, slices.ContainsFunc(steps, func(s *step) bool { return s.Phase.restarts() })
	for _, s := range append(deferred, last...) {
		try(s, false)
		m.patient = m.patient && len(errs) == 0
	}
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		return err
	}
	m.run.Status = final
	return m.run.save()
}
