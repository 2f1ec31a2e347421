package host

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

func below(t *testing.T, files map[string]string) reader {
	return reader{FS: rootfs.FS{Root: fixtures.Root(t, files)}}
}

func TestContainerdIsReadByItsOwnRules(t *testing.T) {
	const on = ".containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
	const off = ".containerd.runtimes.runc.options]\nSystemdCgroup = false\n"
	const old = `[plugins."io.containerd.grpc.v1.cri"`
	const current = `[plugins.'io.containerd.cri.v1.runtime'`
	const imports = "imports = ['/d/*.toml']\n"
	for _, test := range []struct{ release, main, dropIn, want string }{
		{"1.7.24", "version = 2\n" + old + on, "", "true"},
		{"1.7.24", old + on, "", "false"},
		{"1.7.24", "[plugins.cri" + on, "", "true"},
		{"1.7.24", "version = 2\n" + imports + old + on, old + "]\nsandbox_image = 'x'\n", "false"},
		{"2.1.4", "version = 2\n" + imports + old + on, old + "]\nsandbox_image = 'x'\n", "true"},
		{"2.1.4", "version = 3\n" + old + on, "", "false"},
		{"2.1.4", "version = 3\n" + current + on, "", "true"},
		{"2.1.4", "version = 2\n" + current + on, "", "true"},
		{"2.4.2", old + on, "", "true"},
		{"2.4.2", "version = 3\n" + old + on, "", "true"},
		{"2.4.2", "version = 4\n" + old + on, "", "false"},
		{"2.4.2", "version = 3\n" + old + on + current + ".containerd.runtimes.other]\n", "", "false"},
		{"2.2.10", "version = 3\n" + imports + current + on, "version = 2\n" + old + off, "true"},
		{"2.2.10", "version = 1\n[plugins.cri" + on, "", "false"},
		{"2.2.0", "version = 2\n" + imports + old + on, "version = 3\n", "false"},
		{"2.3.0", "version = 4\n" + imports, "version = 2\n" + old + on, "true"},
	} {
		r := below(t, map[string]string{"/etc/containerd/config.toml": test.main, "/d/a.toml": test.dropIn})
		config := r.containerdConfig(nil, test.release)
		if got := config.Settings.Value(facts.SystemdCgroup); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestCRIOsLastFileWins(t *testing.T) {
	config := below(t, map[string]string{
		"/etc/crio/crio.conf":                "[crio.runtime]\ncgroup_manager = 'systemd'\n",
		"/etc/crio/crio.conf.d/10-site.conf": "[crio.runtime]\ncgroup_manager = 'cgroupfs'\n[crio.network]\nplugin_dirs = ['/a', '/b']\n",
	}).crioConfig()
	setting, _ := config.Settings.Get(facts.SystemdCgroup)
	if setting.Value != "false" || setting.Line != 2 || config.Settings.Value(facts.CNIBinDirs) != "/a:/b" {
		t.Errorf("got %+v", config.Settings)
	}
}

func TestTheStatusOfContainerd2(t *testing.T) {
	const config = `{
		"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": {"options": {"SystemdCgroup": true}}}},
		"cni": {"binDir": "", "binDirs": ["/opt/cni/bin"], "confDir": "/etc/cni/net.d"}}`
	info := describeCRI(&runtimeapi.StatusResponse{Info: map[string]string{"lastCNILoadStatus": "OK", "config": config}}, "v2.1.4")
	readsBoth := info.CgroupDriver == "systemd" && slices.Equal(info.BinDirs, []string{"/opt/cni/bin"})
	if !readsBoth || info.SandboxImage != "" || info.CNILoadError != "" {
		t.Errorf("got %+v", info)
	}
}

func TestSwapAtBoot(t *testing.T) {
	sources := below(t, map[string]string{
		"/etc/fstab": "/a none swap noauto 0 0\nUUID=1\tnone\tswap\tnofail\t0\t0\n",
		"/usr/lib/systemd/system-generators/zram-generator": "",
		"/usr/lib/systemd/zram-generator.conf":              "[zram0]\n[zram1]\nmount-point = /tmp\n",
		"/etc/systemd/system/swap.target.wants/s.swap":      "",
	}).swapAtBoot()
	var got []string
	for _, source := range sources {
		got = append(got, source.Value)
	}
	if !slices.Equal(got, []string{"UUID=1", "s.swap", "dev-zram0.swap"}) {
		t.Errorf("got %v", got)
	}
}

func TestAProxyThatLandedInNoProxyLosesItsPassword(t *testing.T) {
	proxy := proc.PublicProxy(facts.Settings{{Name: "NO_PROXY", Value: "a HTTP_PROXY=http://u:hunter2@p"}})
	if proxy.NoProxy != "a HTTP_PROXY=http://[hidden]@p" {
		t.Errorf("got %+v", proxy)
	}
}

func TestCRIOReadsDirectoriesOfDropIns(t *testing.T) {
	config := below(t, map[string]string{"/etc/crio/crio.conf.d/old/a.bak": "[crio.runtime]\ncgroup_manager = 'cgroupfs'\n"}).crioConfig()
	if len(config.Files) != 2 || !config.Files[1].OK() || config.Settings.Value(facts.SystemdCgroup) != "false" {
		t.Errorf("got %+v", config)
	}
}

func TestFilesThatGoTogetherShareALimit(t *testing.T) {
	large := "#" + strings.Repeat("a", 600<<10)
	r := below(t, map[string]string{
		"/etc/containerd/config.toml": "imports = ['/d/*', 'config.toml']", "/d/a": large, "/d/b": large,
		"/etc/systemd/system/a.service": "[Service]\nEnvironmentFile=/d/*", "/etc/hosts": "::1" + strings.Repeat(" a", 600_000),
	})
	if files := r.containerdConfig(nil, "").Files; len(files) != 3 || !files[1].OK() || files[2].State != facts.Failed {
		t.Errorf("got %+v", files)
	}
	if files := systemd.ReadService(r.FS, "a.service").Files; len(files) != 3 || !files[1].OK() || files[2].State != facts.Failed {
		t.Errorf("got %+v", files)
	}
	if hosts := r.resolver().Hosts; hosts.State != facts.Failed {
		t.Errorf("got %+v", hosts.Outcome)
	}
}

func TestShortPluginNamesAreRefusedAfterConfigVersionOne(t *testing.T) {
	for _, test := range []struct {
		release, text string
		line          int
	}{
		{"1.7.24", "[plugins.cri.cni]\nconf_dir = '/x'\n", 0},
		{"1.7.24", "version = 2\n[plugins.cri.cni]\nconf_dir = '/x'\n", 2},
		{"1.7.24", "version = 2\n[plugins.io.containerd.grpc.v1.cri]\nsandbox_image = 'x'\n", 2},
		{"1.7.24", "version = 2\n[plugins]\n[plugins.'io.containerd.grpc.v1.cri']\n", 0},
		{"2.4.2", "version = 2\n[plugins.cri.cni]\nconf_dir = '/x'\n", 0},
		{"2.4.2", "version = 3\n\ndisabled_plugins = ['zfs']\n", 3},
		{"2.2.10", "version = 1\ndisabled_plugins = ['zfs']\n", 0},
		{"2.1.4", "disabled_plugins = ['zfs']\n", 0},
		{"1.7.24", "version = 2\nrequired_plugins = ['cri']\n", 2},
	} {
		file := below(t, map[string]string{"/etc/containerd/config.toml": test.text}).containerdConfig(nil, test.release).Files[0]
		if file.ErrorLine != test.line || file.OK() != (test.line == 0) {
			t.Errorf("%+v: got %+v", test, file.Outcome)
		}
	}
}

type versionServer struct {
	runtimeapi.UnimplementedRuntimeServiceServer
}

func (*versionServer) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{}, nil
}

func TestDockersContainerdGivesWayToARuntimeThatServesCRI(t *testing.T) {
	serve := func(kind string, service runtimeapi.RuntimeServiceServer) knownRuntime {
		socket := filepath.Join(t.TempDir(), "s")
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		runtimeapi.RegisterRuntimeServiceServer(server, service)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return knownRuntime{kind: kind, socket: socket}
	}
	dockers := serve(facts.Containerd, &runtimeapi.UnimplementedRuntimeServiceServer{})
	shim := serve(facts.CRIDockerd, &versionServer{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	got := servingCRIFirst(ctx, []knownRuntime{dockers, shim})
	if !slices.Equal(got, []knownRuntime{shim, dockers}) {
		t.Errorf("got %v", got)
	}
}
