package step

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kdoctor/internal/finding/fix"
)

// ErrUnitFailed is wrapped by the error of a restart that systemd carried out, and that failed.
var ErrUnitFailed = errors.New("did not start")

// ErrRejected is wrapped by the error of a restart that was not made, since the unit's program rejects its files.
var ErrRejected = errors.New("rejects its new configuration")

func withSystemd(ctx context.Context, t *Target, do func(Systemd) error) error {
	conn, err := t.Env.Systemd(ctx)
	if err != nil {
		return fmt.Errorf("systemd: %w", err)
	}
	defer conn.Close()
	return do(conn)
}

// UnitEnabling makes a unit start at boot.
type UnitEnabling struct {
	unconditional
	Unit   string `json:"unit"`
	Before string `json:"before"` // as systemctl is-enabled prints it
}

func (e *UnitEnabling) validate() error {
	return errors.Join(require("unit", e.Unit != ""), require("earlier state", e.Before != ""))
}

func (e *UnitEnabling) wasMasked() bool { return strings.HasPrefix(e.Before, "masked") }

// wasMaskedInRun reports whether the mask was in /run rather than /etc.
func (e *UnitEnabling) wasMaskedInRun() bool { return e.Before == "masked-runtime" }

func (e *UnitEnabling) describe() fix.Description {
	if e.wasMasked() {
		return fix.Description{Text: "Unmask and enable " + e.Unit}
	}
	return fix.Description{Text: "Enable " + e.Unit}
}

func (e *UnitEnabling) apply(ctx context.Context, t *Target) error {
	return withSystemd(ctx, t, func(conn Systemd) error {
		var err error
		if e.wasMasked() {
			_, err = conn.UnmaskUnitFilesContext(ctx, []string{e.Unit}, e.wasMaskedInRun())
		}
		if err == nil {
			_, _, err = conn.EnableUnitFilesContext(ctx, []string{e.Unit}, false, false)
		}
		return errors.Join(err, conn.ReloadContext(ctx))
	})
}

func (e *UnitEnabling) undo(ctx context.Context, t *Target) error {
	return withSystemd(ctx, t, func(conn Systemd) error {
		var err error
		if e.wasMasked() {
			_, err = conn.MaskUnitFilesContext(ctx, []string{e.Unit}, e.wasMaskedInRun(), false)
		} else {
			_, err = conn.DisableUnitFilesContext(ctx, []string{e.Unit}, false)
		}
		return errors.Join(err, conn.ReloadContext(ctx))
	})
}

// UnitRestart starts or restarts a unit. If the unit was stopped before, undo stops it.
type UnitRestart struct {
	unconditional
	Unit       string   `json:"unit"`
	WasStopped bool     `json:"wasStopped,omitempty"`
	With       []string `json:"with,omitempty"`       // the units that systemd restarts with it
	Validation []string `json:"validation,omitempty"` // a command that fails if the unit would not load its files
	NotOnUndo  bool     `json:"notOnUndo,omitempty"`  // the files from before the fix had never been loaded
	Socket     string   `json:"socket,omitempty"`     // was stopped too, and starts with it
}

func (r *UnitRestart) validate() error { return require("unit", r.Unit != "") }

func (r *UnitRestart) describe() fix.Description {
	if r.WasStopped {
		return fix.Description{Text: "Start " + r.Unit}
	}
	text := "Restart " + r.Unit
	if len(r.With) > 0 {
		text += "; systemd restarts " + strings.Join(r.With, ", ") + " with it"
	}
	return fix.Description{Text: text, Restarts: r.Unit, AlsoRestarts: r.With}
}

func (r *UnitRestart) apply(ctx context.Context, t *Target) error {
	if len(r.Validation) > 0 {
		if _, err := t.Run(ctx, r.Validation...); err != nil {
			return fmt.Errorf("%s %w: %w", r.Unit, ErrRejected, err)
		}
	}
	return r.runJob(ctx, t, false)
}

func (r *UnitRestart) undo(ctx context.Context, t *Target) error {
	if r.NotOnUndo && r.isActive(ctx, t) {
		return nil
	}
	// While the socket listens, the next client would start the unit again.
	if r.WasStopped && r.Socket != "" {
		if err := (&UnitRestart{Unit: r.Socket}).runJob(ctx, t, true); err != nil {
			return err
		}
	}
	err := r.runJob(ctx, t, r.WasStopped)
	if errors.Is(err, ErrUnitFailed) { // it fails again as it did before the fix
		return nil
	}
	return err
}

func (r *UnitRestart) isActive(ctx context.Context, t *Target) bool {
	var properties map[string]any
	err := withSystemd(ctx, t, func(conn Systemd) (err error) {
		properties, err = conn.GetUnitPropertiesContext(ctx, r.Unit)
		return err
	})
	return err == nil && properties["ActiveState"] == "active"
}

func (r *UnitRestart) describeUndo() fix.Description {
	switch {
	case r.NotOnUndo:
		return leftRunning(r.Unit)
	case !r.WasStopped:
		return r.describe()
	case len(r.With) > 0:
		return fix.Description{Text: "Stop " + r.Unit + "; systemd stops " + strings.Join(r.With, ", ") + " with it"}
	}
	return fix.Description{Text: "Stop " + r.Unit}
}

func leftRunning(name string) fix.Description {
	return fix.Description{Text: "Leave " + name + " running as it is, since it never ran on the files that are put back"}
}

// runJob restarts or stops the unit with its files as they are now, and waits for the result.
func (r *UnitRestart) runJob(ctx context.Context, t *Target, stop bool) error {
	return withSystemd(ctx, t, func(conn Systemd) error {
		if err := conn.ReloadContext(ctx); err != nil {
			return err
		}
		_ = conn.ResetFailedUnitContext(ctx, r.Unit) // lifts the start limit; a unit that has not failed refuses
		enqueue := conn.RestartUnitContext
		if stop {
			enqueue = conn.StopUnitContext
		}
		results := make(chan string, 1)
		if _, err := enqueue(ctx, r.Unit, "replace", results); err != nil {
			return err
		}
		select {
		case result := <-results:
			if result != "done" {
				return fmt.Errorf("%s %w (%s); see journalctl -u %[1]s", r.Unit, ErrUnitFailed, result)
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
