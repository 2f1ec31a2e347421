package remediate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/coreos/go-systemd/v22/dbus"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/systemd"
)

func withSystemd(ctx context.Context, do func(*dbus.Conn) error) error {
	conn, err := systemd.Connect(ctx)
	if err != nil {
		return fmt.Errorf("systemd: %w", err)
	}
	defer conn.Close()
	return do(conn)
}

// unitEnabling makes a unit start at boot. Before is its state as systemctl is-enabled gives it.
type unitEnabling struct {
	Unit   string `json:"unit"`
	Before string `json:"before"`
}

func (e *unitEnabling) masked() bool { return strings.HasPrefix(e.Before, "masked") }

func (e *unitEnabling) describe() Description {
	if e.masked() {
		return Description{Text: "Unmask and enable " + e.Unit}
	}
	return Description{Text: "Enable " + e.Unit}
}

func (e *unitEnabling) apply(ctx context.Context, _ *machine) error {
	return withSystemd(ctx, func(conn *dbus.Conn) (err error) {
		if e.masked() {
			_, err = conn.UnmaskUnitFilesContext(ctx, []string{e.Unit}, e.Before == "masked-runtime")
		}
		if err == nil {
			_, _, err = conn.EnableUnitFilesContext(ctx, []string{e.Unit}, false, false)
		}
		return errors.Join(err, conn.ReloadContext(ctx))
	})
}

func (e *unitEnabling) undo(ctx context.Context, _ *machine) error {
	return withSystemd(ctx, func(conn *dbus.Conn) (err error) {
		if e.masked() {
			_, err = conn.MaskUnitFilesContext(ctx, []string{e.Unit}, e.Before == "masked-runtime", false)
		} else {
			_, err = conn.DisableUnitFilesContext(ctx, []string{e.Unit}, false)
		}
		return errors.Join(err, conn.ReloadContext(ctx))
	})
}

// unitRestart starts a unit anew. If the unit was stopped before, undo stops it.
type unitRestart struct {
	Unit       string `json:"unit"`
	WasStopped bool   `json:"wasStopped,omitempty"`
}

func (r *unitRestart) describe() Description {
	if r.WasStopped {
		return Description{Text: "Start " + r.Unit}
	}
	return Description{Text: "Restart " + r.Unit, Restarts: r.Unit}
}

var errUnitFailed = errors.New("did not start")

func (r *unitRestart) apply(ctx context.Context, _ *machine) error { return r.job(ctx, false) }

// undo does not mind a unit that fails again as it did before the fix.
func (r *unitRestart) undo(ctx context.Context, _ *machine) error {
	if err := r.job(ctx, r.WasStopped); !errors.Is(err, errUnitFailed) {
		return err
	}
	return nil
}

func (r *unitRestart) job(ctx context.Context, stop bool) error {
	return withSystemd(ctx, func(conn *dbus.Conn) error {
		if err := conn.ReloadContext(ctx); err != nil {
			return err
		}
		_ = conn.ResetFailedUnitContext(ctx, r.Unit) // lifts the start limit; a unit that has not failed refuses
		start, result := conn.RestartUnitContext, make(chan string, 1)
		if stop {
			start = conn.StopUnitContext
		}
		if _, err := start(ctx, r.Unit, "replace", result); err != nil {
			return err
		}
		select {
		case outcome := <-result:
			if outcome != "done" {
				return fmt.Errorf("%s %w (%s); see journalctl -u %[1]s", r.Unit, errUnitFailed, outcome)
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// podRestart stops a static pod's container, so that the kubelet starts a new one.
type podRestart struct {
	Component string `json:"component"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Socket    string `json:"socket"`
}

func (r *podRestart) describe() Description {
	return Description{Text: "Restart the container of " + r.Component + " through CRI", Restarts: r.Component}
}

func (r *podRestart) undo(ctx context.Context, m *machine) error {
	// With the runtime stopped again by this undo, there is nothing to restart.
	if err := r.apply(ctx, m); err != nil && !strings.Contains(err.Error(), "code = Un") {
		return err
	}
	return nil
}

func (r *podRestart) apply(ctx context.Context, _ *machine) error {
	const grace = 10 // seconds; an API server that waits for its watchers would take 60
	conn, err := cri.Dial(r.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := runtimeapi.NewRuntimeServiceClient(conn)
	running, err := runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{
		State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{"io.kubernetes.pod.namespace": r.Namespace, "io.kubernetes.pod.name": r.Pod},
	}})
	for _, container := range running.GetContainers() {
		_, stopErr := runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: container.GetId(), Timeout: grace})
		err = errors.Join(err, stopErr)
	}
	return err
}
