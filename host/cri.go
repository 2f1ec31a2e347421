package host

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/logs"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

func (r Reader) askCRI(ctx context.Context, runtime *facts.Runtime) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", runtime.Socket)
	if err != nil {
		if runtime.CRI.Outcome = rootfs.OutcomeOf(err); errors.Is(err, fs.ErrNotExist) {
			runtime.CRI.Error = "no such socket"
		} else if opErr, ok := errors.AsType[*net.OpError](err); ok {
			runtime.CRI.Error = strings.TrimPrefix(opErr.Err.Error(), "connect: ")
		}
		return
	}
	socket.Close()
	conn, err := cri.Dial(runtime.Socket)
	if runtime.CRI.Outcome = cri.OutcomeOf(err); err != nil {
		return
	}
	defer conn.Close()
	pods, images := runtimeapi.NewRuntimeServiceClient(conn), runtimeapi.NewImageServiceClient(conn)
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var config *runtimeapi.RuntimeConfigResponse
	var usage *runtimeapi.ImageFsInfoResponse
	var sandboxes facts.Fact[[]facts.Sandbox]
	var names facts.Fact[[]string]
	var group task.Group
	group.Go(func() { sandboxes = r.sandboxes(ctx, pods) })
	group.Go(func() { names = imageNames(ctx, images) })
	// Older runtimes lack these two.
	group.Go(func() { config, _ = pods.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}) })
	group.Go(func() { usage, _ = images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{}) })
	version, err := pods.Version(ctx, &runtimeapi.VersionRequest{})
	var state *runtimeapi.StatusResponse
	if err == nil {
		state, err = pods.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	}
	if err != nil {
		runtime.CRI.Outcome, runtime.CRIUnimplemented = cri.OutcomeOf(err), status.Code(err) == codes.Unimplemented
		return
	}
	group.Wait()
	info := describeCRI(state, version.GetRuntimeVersion())
	info.Name, info.Version = version.GetRuntimeName(), version.GetRuntimeVersion()
	if config.GetLinux() != nil {
		info.ReportsCgroupDriver, info.CgroupDriver = true, strings.ToLower(config.GetLinux().GetCgroupDriver().String())
	}
	if len(usage.GetImageFilesystems()) > 0 {
		info.ImageDir = usage.GetImageFilesystems()[0].GetFsId().GetMountpoint()
	}
	runtime.CRI, runtime.Sandboxes, runtime.Images = facts.Known(info), sandboxes, names
}

func imageNames(ctx context.Context, images runtimeapi.ImageServiceClient) facts.Fact[[]string] {
	list, err := images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	names := facts.Fact[[]string]{Outcome: cri.OutcomeOf(err)}
	for _, image := range list.GetImages() {
		names.Value = append(append(names.Value, image.GetRepoTags()...), image.GetRepoDigests()...)
	}
	slices.Sort(names.Value)
	return names
}

// describeCRI reads the verbose status of containerd 1.6 to 2.x, CRI-O and cri-dockerd.
func describeCRI(state *runtimeapi.StatusResponse, version string) facts.CRI {
	var info facts.CRI
	for _, condition := range state.GetStatus().GetConditions() {
		info.Conditions = append(info.Conditions, facts.Condition{Type: condition.GetType(), OK: condition.GetStatus(), Message: redact.Line(condition.GetMessage())})
	}
	var config struct {
		SandboxImage string
		CNI          struct {
			BinDir, ConfDir     string
			BinDirs             []string
			UseInternalLoopback bool
		}
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct {
				RuntimeType string
				Options     map[string]any
			}
		}
	}
	var loaded struct {
		Networks []struct {
			Config struct {
				Plugins []struct{ Network struct{ Type string } }
			}
		}
	}
	// What does not decode stays empty, and the configuration on disk stands in for it.
	_ = json.Unmarshal([]byte(state.GetInfo()["config"]), &config)
	_ = json.Unmarshal([]byte(state.GetInfo()["cniconfig"]), &loaded)
	info.SandboxImage, info.ConfDir, info.InternalLoopback = config.SandboxImage, config.CNI.ConfDir, config.CNI.UseInternalLoopback
	if info.BinDirs = config.CNI.BinDirs; config.CNI.BinDir != "" {
		info.BinDirs = []string{config.CNI.BinDir}
	}
	if handler, ok := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; ok {
		if info.CgroupDriver = "cgroupfs"; handler.Options[conf.CgroupOption(handler.Options, release.Major(version))] == true {
			info.CgroupDriver = "systemd"
		}
	}
	if load := state.GetInfo()["lastCNILoadStatus"]; load != "OK" {
		info.CNILoadError = redact.Line(load)
	}
	for _, network := range loaded.Networks {
		for _, plugin := range network.Config.Plugins {
			if plugin.Network.Type != "loopback" {
				info.LoadedPlugins = append(info.LoadedPlugins, plugin.Network.Type)
			}
		}
	}
	return info
}

// sandboxes describes the static pods and the system add-ons. Users' own pods are left out.
func (r Reader) sandboxes(ctx context.Context, pods runtimeapi.RuntimeServiceClient) facts.Fact[[]facts.Sandbox] {
	list, err := pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	var containers *runtimeapi.ListContainersResponse
	if err == nil {
		containers, err = pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	}
	if err != nil {
		return facts.Missing[[]facts.Sandbox](cri.OutcomeOf(err))
	}
	slices.SortFunc(list.Items, func(a, b *runtimeapi.PodSandbox) int { return int(b.GetCreatedAt() - a.GetCreatedAt()) })
	slices.SortFunc(containers.Containers, func(a, b *runtimeapi.Container) int { return int(b.GetCreatedAt() - a.GetCreatedAt()) })
	var sandboxes []facts.Sandbox
	seen := map[string]bool{}
	for _, item := range list.GetItems() {
		meta := item.GetMetadata()
		key := meta.GetNamespace() + "/" + meta.GetName()
		system := meta.GetNamespace() == "kube-system" || facts.NetworkAddon(key) != "" || item.GetAnnotations()["kubernetes.io/config.source"] == "file"
		if seen[key] || !system {
			continue
		}
		seen[key] = true
		sandboxes = append(sandboxes, facts.Sandbox{
			Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUid(), Attempt: int(meta.GetAttempt()),
			Ready: item.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY, Created: time.Unix(0, item.GetCreatedAt()).UTC(),
		})
	}
	var group task.Group
	for i := range sandboxes {
		group.Go(func() {
			sandboxes[i].Containers = r.containers(ctx, pods, sandboxes[i].UID, containers.GetContainers())
		})
	}
	group.Wait()
	return facts.Fact[[]facts.Sandbox]{Outcome: cri.OutcomeOf(status.FromContextError(ctx.Err()).Err()), Value: sandboxes}
}

// containers takes the newest attempts first.
func (r Reader) containers(ctx context.Context, pods runtimeapi.RuntimeServiceClient, podUID string, all []*runtimeapi.Container) []facts.Container {
	var found []facts.Container
	for _, attempt := range all {
		name := attempt.GetMetadata().GetName()
		i := slices.IndexFunc(found, func(c facts.Container) bool { return c.Name == name })
		if attempt.GetLabels()["io.kubernetes.pod.uid"] != podUID || i >= 0 && found[i].LastExit != nil {
			continue
		}
		reply, err := pods.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: attempt.GetId()})
		if err != nil {
			continue // removed since it was listed
		}
		state := reply.GetStatus()
		log, started := logs.Container(r.FS, state.GetLogPath()), time.Unix(0, max(state.GetStartedAt(), state.GetCreatedAt())).UTC()
		if i < 0 {
			i = len(found)
			found = append(found, facts.Container{Name: name, Attempt: int(attempt.GetMetadata().GetAttempt()), Started: started})
			if state.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING {
				found[i].Running, found[i].Log = true, log
			}
		}
		if state.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
			found[i].LastExit = &facts.Exit{
				Code: int(state.GetExitCode()), Reason: state.GetReason(), Message: redact.Line(state.GetMessage()),
				Started: started, Finished: time.Unix(0, state.GetFinishedAt()).UTC(), Log: log,
			}
		}
	}
	return found
}
