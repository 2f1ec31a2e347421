package host

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/conf/containerd"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// socketOutcome dials without gRPC, whose error would bury the reason.
func socketOutcome(ctx context.Context, socket string) facts.Outcome {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		conn.Close()
		return facts.Outcome{State: facts.OK}
	}
	outcome := rootfs.OutcomeOf(err)
	if errors.Is(err, fs.ErrNotExist) {
		outcome.Error = "no such socket"
	} else if opErr, ok := errors.AsType[*net.OpError](err); ok {
		outcome.Error = strings.TrimPrefix(opErr.Err.Error(), "connect: ")
	}
	return outcome
}

// askCRI fills in what the runtime says of itself, its sandboxes and its images.
func (r reader) askCRI(ctx context.Context, runtime *facts.Runtime) {
	if outcome := socketOutcome(ctx, runtime.Socket); !outcome.OK() {
		runtime.CRI.Outcome = outcome
		return
	}
	conn, err := cri.Dial(runtime.Socket)
	if err != nil {
		runtime.CRI.Outcome = cri.OutcomeOf(err)
		return
	}
	defer conn.Close()
	service := runtimeapi.NewRuntimeServiceClient(conn)
	images := runtimeapi.NewImageServiceClient(conn)

	info, err := runtimeStatus(ctx, service)
	if err != nil {
		runtime.CRI.Outcome = cri.OutcomeOf(err)
		runtime.CRIUnimplemented = status.Code(err) == codes.Unimplemented
		return
	}
	var group task.Group
	group.Go(func() { runtime.Sandboxes = r.sandboxes(ctx, service) })
	group.Go(func() { runtime.Images = imageNames(ctx, images) })
	group.Go(func() {
		config, _ := service.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}) // older runtimes lack it
		if linux := config.GetLinux(); linux != nil {
			info.ReportsCgroupDriver = true
			info.CgroupDriver = strings.ToLower(linux.GetCgroupDriver().String())
		}
	})
	group.Go(func() {
		usage, _ := images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{}) // without it, imagefs is not measured
		if fileSystems := usage.GetImageFilesystems(); len(fileSystems) > 0 {
			info.ImageDir = fileSystems[0].GetFsId().GetMountpoint()
		}
	})
	group.Wait()
	runtime.CRI = facts.Known(info)
	if answersFromMemory(runtime) {
		runtime.CRI = facts.Missing[facts.CRI](runtime.Sandboxes.Outcome)
	}
}

// answersFromMemory recognizes a cri-dockerd that has lost Docker. It remembers Docker's version, and so still says that it is ready.
func answersFromMemory(runtime *facts.Runtime) bool {
	return runtime.Kind == facts.CRIDockerd && runtime.Sandboxes.State == facts.Failed && runtime.Images.State == facts.Failed
}

func runtimeStatus(ctx context.Context, service runtimeapi.RuntimeServiceClient) (facts.CRI, error) {
	version, err := service.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return facts.CRI{}, err
	}
	state, err := service.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return facts.CRI{}, err
	}
	info := describeCRI(state, version.GetRuntimeVersion())
	info.Name = version.GetRuntimeName()
	info.Version = version.GetRuntimeVersion()
	return info, nil
}

func imageNames(ctx context.Context, images runtimeapi.ImageServiceClient) facts.Fact[[]string] {
	list, err := images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	var names []string
	for _, image := range list.GetImages() {
		names = append(names, image.GetRepoTags()...)
		names = append(names, image.GetRepoDigests()...)
	}
	slices.Sort(names)
	return facts.Fact[[]string]{Outcome: cri.OutcomeOf(err), Value: names}
}

// verboseConfig is the part of the status's "config" that checks use.
type verboseConfig struct {
	SandboxImage string
	CNI          struct {
		BinDir, ConfDir     string
		BinDirs             []string
		UseInternalLoopback bool
	}
	Containerd struct {
		DefaultRuntimeName string
		Runtimes           map[string]struct {
			RuntimeType *string
			Options     map[string]any
		}
	}
}

// describeCRI reads the verbose status of containerd 1.6 to 2.x, CRI-O and cri-dockerd.
func describeCRI(state *runtimeapi.StatusResponse, version string) facts.CRI {
	verbose := state.GetInfo()
	var config verboseConfig
	// What does not decode stays empty, and the configuration on disk stands in for it.
	_ = json.Unmarshal([]byte(verbose["config"]), &config)
	info := facts.CRI{
		SandboxImage:     config.SandboxImage,
		ConfDir:          config.CNI.ConfDir,
		BinDirs:          config.CNI.BinDirs,
		InternalLoopback: config.CNI.UseInternalLoopback,
		LoadedPlugins:    loadedCNIPlugins(verbose["cniconfig"]),
	}
	for _, condition := range state.GetStatus().GetConditions() {
		info.Conditions = append(info.Conditions, facts.Condition{
			Type:    condition.GetType(),
			OK:      condition.GetStatus(),
			Message: redact.Line(condition.GetMessage()),
		})
	}
	if config.CNI.BinDir != "" { // the older key wins where it is set
		info.BinDirs = []string{config.CNI.BinDir}
	}
	if handler, ok := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; ok {
		info.CgroupDriver = "cgroupfs"
		if handler.Options[containerd.CgroupOption(handler.Options, release.Major(version))] == true {
			info.CgroupDriver = "systemd"
		}
		if handler.RuntimeType != nil {
			info.DefaultHandler = &facts.Handler{Name: config.Containerd.DefaultRuntimeName, Type: *handler.RuntimeType}
		}
	}
	if load := verbose["lastCNILoadStatus"]; load != "OK" {
		info.CNILoadError = redact.Line(load)
	}
	return info
}

// loadedCNIPlugins leaves out loopback, which containerd adds by itself.
func loadedCNIPlugins(cniConfig string) []string {
	var loaded struct {
		Networks []struct {
			Config struct {
				Plugins []struct{ Network struct{ Type string } }
			}
		}
	}
	_ = json.Unmarshal([]byte(cniConfig), &loaded) // only containerd reports it
	var plugins []string
	for _, network := range loaded.Networks {
		for _, plugin := range network.Config.Plugins {
			if plugin.Network.Type != "loopback" {
				plugins = append(plugins, plugin.Network.Type)
			}
		}
	}
	return plugins
}
