package systemd

import (
	"os"
	"testing"

	"kdoctor/internal/fixtures"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

func TestDropInsForAllServicesCount(t *testing.T) {
	service := ReadService(below(t, map[string]string{
		"/lib/systemd/system/a.service":          "",
		"/lib/systemd/system/a.service.d/2.conf": "[Service]\nEnvironment=B=own",
		"/etc/systemd/system/service.d/1.conf":   "[Service]\nEnvironment=A=all",
		"/etc/systemd/system/service.d/2.conf":   "[Service]\nEnvironment=B=all",
	}), "a.service")
	if service.Environment.Value("A") != "all" || service.Environment.Value("B") != "own" {
		t.Errorf("got %+v", service.Environment)
	}
}

func TestTheProgramBehindAWrapperIsFound(t *testing.T) {
	for start, want := range map[string]string{
		"/opt/kubelet-v1.34": "/opt/kubelet-v1.34", "kubelet --v=2": "/usr/bin/kubelet", "/gone/kubelet": "",
		"/usr/bin/env A=1 /opt/kubelet-v1.34": "/opt/kubelet-v1.34", "/opt/kubelet-wrapper --root-dir /var/lib/kubelet": "/usr/bin/kubelet",
	} {
		fs := below(t, map[string]string{
			"/etc/systemd/system/kubelet.service": "[Service]\nExecStart=" + start,
			"/usr/bin/a":                          "",
			"/opt/a":                              "",
			"/var/lib/kubelet/a":                  "",
		})
		for _, path := range []string{"/usr/bin/env", "/usr/bin/kubelet", "/opt/kubelet-v1.34", "/opt/kubelet-wrapper"} {
			if err := os.WriteFile(fs.Root+path, nil, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		if got := ProgramOf(fs, ReadService(fs, "kubelet.service"), "kubelet"); got != want {
			t.Errorf("%s gave %q", start, got)
		}
	}
}

func TestAWrapperIsNotAskedForItsVersion(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]string{"containerd": "1.7.0", "containerd-start.sh": ""} {
		if err := os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\necho 1.7.0\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		if got := proc.DaemonVersion(t.Context(), rootfs.FS{}, dir+"/"+name, "containerd"); got.Version != want || got.Path == "" {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}

func below(t *testing.T, files map[string]string) rootfs.FS {
	return rootfs.FS{Root: fixtures.Root(t, files)}
}
