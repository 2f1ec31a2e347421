package kube

import (
	"context"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

const kubeletService = "kubelet.service"

// kubelet reads the kubelet's unit and process, and works out the settings in effect.
func (r reader) kubelet(ctx context.Context) facts.Kubelet {
	service := systemd.ReadService(r.FS, kubeletService)
	kubelet := facts.Kubelet{
		Program:          facts.Program{Path: systemd.ProgramOf(r.FS, service, "kubelet")},
		Unit:             systemd.UnitState(ctx, r.FS, r.Bus, kubeletService),
		UnitFiles:        service.Files,
		EnvironmentFiles: service.EnvironmentFiles,
		IgnoredLines:     service.Ignored,
		Flags:            conf.Flags(service.Command),
	}
	kubelet.Proxy = proc.ProxyInEffect(r.FS, kubelet.Unit.Value.PID, facts.Known(proc.PublicProxy(service.Environment)))
	// What runs outranks what the next start would pass.
	flags := kubelet.Flags
	if arguments := r.kubeletArguments(kubelet.Unit); arguments != nil {
		kubelet.RunningFlags = withSources(conf.Flags(arguments), kubelet.Flags)
		flags = kubelet.RunningFlags
	}

	config := r.kubeletConfig(flags, service.Directory)
	kubelet.ConfigFiles = config.files
	kubelet.UnknownKeys = config.unknownKeys
	kubelet.Settings = config.settings
	// Upstream's guide for etcd hosts keeps the kubelet's configuration among the unit's drop-ins.
	kubelet.IgnoredLines = slices.DeleteFunc(kubelet.IgnoredLines, func(line facts.Setting) bool {
		return line.Source == config.files[0].Path
	})
	if len(service.Command) > 0 && !slices.Equal(flags, kubelet.Flags) {
		kubelet.NextSettings = r.kubeletConfig(kubelet.Flags, service.Directory).settings
	}

	kubelet.Bootstrap = r.FS.Stat(kubelet.Settings.Value("bootstrap-kubeconfig"))
	if path := kubelet.Settings.Value("resolvConf"); path != "" {
		kubelet.PodResolver = rootfs.ResolvConf(r.FS, path)
	}
	return kubelet
}

// kubeletArguments returns the running kubelet's command line, or nil.
func (r reader) kubeletArguments(unit facts.Fact[facts.Unit]) facts.Settings {
	pid := unit.Value.PID
	if !unit.OK() && r.FS.Live() {
		pid = proc.Find(r.FS, "kubelet")
	}
	arguments := proc.Arguments(r.FS, pid)
	// The unit's main process may be a wrapper, whose flags are not the kubelet's.
	if len(arguments) == 0 || !strings.HasSuffix(arguments[0].Value, "kubelet") {
		return nil
	}
	return arguments
}

// kubeletHealth asks the kubelet's health endpoint, unless that is switched off.
func (r reader) kubeletHealth(ctx context.Context, settings facts.Settings) facts.Probe {
	port := settings.Value("healthzPort")
	if port == "0" {
		return facts.Probe{}
	}
	return r.Dialer.Health(ctx, "http://"+hostPort(settings.Value("healthzBindAddress"), port)+"/healthz")
}

// withSources points each running flag at the file that still sets it to that value.
func withSources(running, configured facts.Settings) facts.Settings {
	for i, flag := range running {
		for _, written := range configured {
			if written.Name == flag.Name && written.Value == flag.Value {
				running[i] = written
			}
		}
	}
	return running
}
