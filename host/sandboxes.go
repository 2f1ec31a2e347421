package host

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/logs"
	"kdoctor/internal/sys/task"
)

// sandboxes describes the static pods and the system add-ons. Users' own pods are left out.
func (r reader) sandboxes(ctx context.Context, service runtimeapi.RuntimeServiceClient) facts.Fact[[]facts.Sandbox] {
	pods, err := service.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return facts.Missing[[]facts.Sandbox](cri.OutcomeOf(err))
	}
	list, err := service.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return facts.Missing[[]facts.Sandbox](cri.OutcomeOf(err))
	}
	attempts := list.GetContainers()
	slices.SortFunc(attempts, func(a, b *runtimeapi.Container) int { return cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()) })

	sandboxes := latestSystemSandboxes(pods.GetItems())
	var group task.Group
	for i := range sandboxes {
		group.Go(func() { sandboxes[i].Containers = r.containers(ctx, service, sandboxes[i].UID, attempts) })
	}
	group.Wait()
	// Past the deadline some containers are missing, which must not pass for their absence.
	outcome := cri.OutcomeOf(status.FromContextError(ctx.Err()).Err())
	return facts.Fact[[]facts.Sandbox]{Outcome: outcome, Value: sandboxes}
}

func latestSystemSandboxes(items []*runtimeapi.PodSandbox) []facts.Sandbox {
	// When an edit of a manifest is taken back, the older sandbox may be the one that runs on. Ready sorts first.
	slices.SortFunc(items, func(a, b *runtimeapi.PodSandbox) int {
		return cmp.Or(cmp.Compare(a.GetState(), b.GetState()), cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()))
	})
	var sandboxes []facts.Sandbox
	seen := map[string]bool{}
	for _, item := range items {
		meta := item.GetMetadata()
		pod := meta.GetNamespace() + "/" + meta.GetName()
		static := item.GetAnnotations()["kubernetes.io/config.source"] == "file"
		system := static || meta.GetNamespace() == "kube-system" || facts.NetworkAddon(pod) != ""
		if seen[pod] || !system {
			continue
		}
		seen[pod] = true
		sandboxes = append(sandboxes, facts.Sandbox{
			Namespace: meta.GetNamespace(),
			Name:      meta.GetName(),
			UID:       meta.GetUid(),
			Attempt:   int(meta.GetAttempt()),
			Ready:     item.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY,
			Created:   time.Unix(0, item.GetCreatedAt()).UTC(),
		})
	}
	return sandboxes
}

// containers describes the latest attempt of each container of a pod, and its latest exit. It takes the
// attempts newest first.
func (r reader) containers(
	ctx context.Context, service runtimeapi.RuntimeServiceClient, podUID string, attempts []*runtimeapi.Container,
) []facts.Container {
	var found []facts.Container
	for _, attempt := range attempts {
		if attempt.GetLabels()["io.kubernetes.pod.uid"] != podUID {
			continue
		}
		name := attempt.GetMetadata().GetName()
		i := slices.IndexFunc(found, func(c facts.Container) bool { return c.Name == name })
		if i >= 0 && found[i].LastExit != nil {
			continue
		}
		reply, err := service.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: attempt.GetId()})
		if err != nil {
			continue // removed since it was listed
		}
		state := reply.GetStatus()
		if i < 0 {
			i = len(found)
			found = append(found, r.describeContainer(attempt.GetMetadata(), state))
		}
		if state.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
			found[i].LastExit = r.describeExit(state)
		}
	}
	return found
}

func (r reader) describeContainer(meta *runtimeapi.ContainerMetadata, state *runtimeapi.ContainerStatus) facts.Container {
	container := facts.Container{Name: meta.GetName(), Attempt: int(meta.GetAttempt()), Started: startTime(state)}
	if state.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING {
		container.Running = true
		container.Log = logs.Container(r.FS, state.GetLogPath())
	}
	return container
}

func (r reader) describeExit(state *runtimeapi.ContainerStatus) *facts.Exit {
	return &facts.Exit{
		Code:     int(state.GetExitCode()),
		Reason:   state.GetReason(),
		Message:  redact.Line(state.GetMessage()),
		Started:  startTime(state),
		Finished: time.Unix(0, state.GetFinishedAt()).UTC(),
		Log:      logs.Container(r.FS, state.GetLogPath()),
	}
}

// startTime is the time of creation for a container that never started.
func startTime(state *runtimeapi.ContainerStatus) time.Time {
	return time.Unix(0, max(state.GetStartedAt(), state.GetCreatedAt())).UTC()
}
