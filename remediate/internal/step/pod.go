package step

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/fix"
)

// stopGraceSeconds is short, since an API server that waits for its watchers would take 60.
const stopGraceSeconds = 10

// PodRestart stops a static pod's container, so that the kubelet starts a new one.
type PodRestart struct {
	unconditional
	Component string `json:"component"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Socket    string `json:"socket"`
	NotOnUndo bool   `json:"notOnUndo,omitempty"` // the files from before the fix had never been loaded
}

func (r *PodRestart) describe() fix.Description {
	return fix.Description{Text: "Restart the container of " + r.Component + " through CRI", Restarts: r.Component}
}

// validate insists on the pod, since an empty label would select other containers.
func (r *PodRestart) validate() error {
	return errors.Join(require("pod", r.Pod != "" && r.Namespace != ""), require("socket", r.Socket != ""))
}

func (r *PodRestart) apply(ctx context.Context, t *Target) error {
	return errors.Join(r.stopContainers(ctx, t)...)
}

func (r *PodRestart) undo(ctx context.Context, t *Target) error {
	stopsKubelet := slices.ContainsFunc(t.Journal.AllSteps(), func(s *Step) bool {
		return s.Phase == RestartingKubelet && s.RestartUnit != nil && s.RestartUnit.WasStopped && s.State == Undone
	})
	if r.NotOnUndo || stopsKubelet { // then nothing would start the container again
		return nil
	}
	// This undo may have stopped the runtime again, or disabled its CRI plugin. Then there is nothing to restart.
	errs := slices.DeleteFunc(r.stopContainers(ctx, t), func(err error) bool {
		code := status.Code(err)
		return code == codes.Unavailable || code == codes.Unimplemented
	})
	return errors.Join(errs...)
}

// stopContainers returns the error of each call that failed.
func (r *PodRestart) stopContainers(ctx context.Context, t *Target) []error {
	runtime, err := t.Env.Runtime(r.Socket)
	if err != nil {
		return []error{err}
	}
	defer runtime.Close()
	filter := &runtimeapi.ContainerFilter{
		State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{
			"io.kubernetes.pod.namespace": r.Namespace,
			"io.kubernetes.pod.name":      r.Pod,
		},
	}
	running, err := runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	if err != nil {
		return []error{err}
	}
	var errs []error
	for _, container := range running.GetContainers() {
		request := &runtimeapi.StopContainerRequest{ContainerId: container.GetId(), Timeout: stopGraceSeconds}
		if _, err := runtime.StopContainer(ctx, request); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// PodRecreation deletes an add-on's pods, so that their controller creates new ones. It names a
// label, since the pods cannot be listed while the API server is down.
type PodRecreation struct {
	unconditional
	App string `json:"app"`
}

func (r *PodRecreation) describe() fix.Description {
	return fix.Description{
		Text:     "Delete the pods labeled " + r.App + ", so that their controller creates new ones",
		Restarts: r.App,
	}
}

func (r *PodRecreation) validate() error { return require("app", r.App != "") }

func (r *PodRecreation) selector() apiserver.Selector {
	if label := cni.Of(r.App).AgentLabel; label != "" {
		return apiserver.Selector{Labels: label}
	}
	return apiserver.Selector{Labels: "k8s-app=" + r.App}
}

func (r *PodRecreation) apply(ctx context.Context, t *Target) error {
	client, err := t.writer(ctx)
	if err != nil {
		return err
	}
	var pods []apiserver.Ref
	err = apiserver.List(ctx, client.Client, apiserver.Pods(""), r.selector(), func(pod *corev1.Pod) {
		// A pod without an owner would not come back, and a user's pod may carry the same label.
		if len(pod.OwnerReferences) > 0 && facts.Essential(pod) {
			pods = append(pods, apiserver.Pods(pod.Namespace).Named(pod.Name))
		}
	})
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if err := ignoreNotFound(client.Delete(ctx, pod)); err != nil {
			return err
		}
	}
	return nil
}

func (r *PodRecreation) undo(ctx context.Context, t *Target) error {
	err := r.apply(ctx, t)
	// The API server may be down again as it was before the fix. That matters only if the pods
	// have to read a restored ConfigMap.
	if !slices.ContainsFunc(t.Journal.AllSteps(), func(s *Step) bool { return s.ConfigMap != nil }) {
		return nil
	}
	return err
}
