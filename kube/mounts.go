package kube

import (
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

func (r reader) mounts(pod *corev1.Pod, container corev1.Container, positions conf.YAML) []facts.Mount {
	var mounts []facts.Mount
	for i, volume := range pod.Spec.Volumes {
		for _, use := range container.VolumeMounts {
			if use.Name != volume.Name {
				continue
			}
			mount := facts.Mount{
				MountPath: filepath.Clean(use.MountPath),
				Line:      positions.Line("spec", "volumes", strconv.Itoa(i)),
			}
			if volume.HostPath != nil {
				mount.Host = r.FS.Stat(filepath.Join(volume.HostPath.Path, use.SubPath))
				if volume.HostPath.Type != nil && use.SubPath == "" { // the type is that of the volume, not of a path in it
					mount.Type = string(*volume.HostPath.Type)
				}
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

// filesNamedBy follows the flags in effect that name a file to read.
func (r reader) filesNamedBy(flags facts.Settings, mounts []facts.Mount) []facts.PathFlag {
	var paths []facts.PathFlag
	for _, flag := range flags {
		if !namesFileToRead(flag) {
			continue
		}
		if inEffect, _ := flags.Get(flag.Name); inEffect == flag {
			paths = append(paths, r.follow(mounts, flag))
		}
	}
	return paths
}

// namesFileToRead leaves out flags whose path is written to, made on demand, or no file at all.
func namesFileToRead(flag facts.Setting) bool {
	for _, suffix := range []string{"-dir", "-prefix", "log-path", "log-file", "log-outputs", "-to", "-paths"} {
		if strings.HasSuffix(flag.Name, suffix) {
			return false
		}
	}
	if strings.ContainsAny(flag.Value, ",:$") { // a list, or a variable
		return false
	}
	return strings.HasPrefix(flag.Value, "/") && !strings.HasPrefix(flag.Value, "/dev/")
}

// follow finds the host file behind a path inside a container.
func (r reader) follow(mounts []facts.Mount, setting facts.Setting) facts.PathFlag {
	path, mounted := facts.HostPath(mounts, setting.Value)
	followed := facts.PathFlag{Setting: setting, Mounted: mounted}
	if path != "" {
		followed.Host = r.FS.Stat(path)
	}
	return followed
}
