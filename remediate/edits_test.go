package remediate

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
)

func TestAMoveGoesByField(t *testing.T) {
	v := move{From: netip.MustParseAddr("10.0.0.1"), To: netip.MustParseAddr("10.0.0.2")}
	for in, want := range map[string]string{
		"--a=10.0.0.1": "--a=10.0.0.2", "10.0.0.1:6443": "10.0.0.2:6443", "--c=n=https://10.0.0.1:2380/x": "--c=n=https://10.0.0.2:2380/x",
		"https://127.0.0.1:1,https://10.0.0.1:1": "https://127.0.0.1:1,https://10.0.0.2:1",
		"--a=10.0.0.11":                          "--a=10.0.0.11", "110.0.0.1": "110.0.0.1", "10.0.0.1/24": "10.0.0.1/24", "https://10.0.0.1.nip.io": "https://10.0.0.1.nip.io",
	} {
		if got := v.inValue(in); got != want {
			t.Errorf("%s became %s", in, got)
		}
	}
	if got := (move{From: netip.MustParseAddr("fd00::1"), To: netip.MustParseAddr("fd00::2")}).inValue("https://[fd00::1]:1,fd00::1,fd00::11"); got != "https://[fd00::2]:1,fd00::2,fd00::11" {
		t.Errorf("got %s", got)
	}
	if got := string(v.inHosts([]byte("10.0.0.1 cp1 a\n10.0.0.1 shop\n10.0.0.11 cp1\n"), "cp1", "a")); got != "10.0.0.2 cp1 a\n10.0.0.1 shop\n10.0.0.11 cp1\n" {
		t.Errorf("got %q", got)
	}
}

func TestSystemdCgroupGoesWhereItTakesEffect(t *testing.T) {
	const old, current = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc`, `[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc`
	const kind, on = "]\n  runtime_type = \"io.containerd.runc.v2\"\n", ".options]\n  SystemdCgroup = true\n"
	for _, test := range []struct {
		release  string
		version  int
		in, want string
	}{
		{"1.7.24", 1, "", "version = 2\n\n" + old + kind + "\n" + old + on},
		{"1.7.24", 1, old + on, "version = 2\n" + old + on + "\n" + old + kind},
		{"1.6.20", 1, "[plugins.cri]\n", "[plugins.cri]\n\n[plugins.cri.containerd.runtimes.runc" + kind + "\n[plugins.cri.containerd.runtimes.runc" + on},
		{"2.1.4", 3, "version = 3\n" + current + ".options]\n", "version = 3\n" + current + on},
		{"2.1.4", 2, "version = 2\n", "version = 2\n\n" + old + on},
		{"2.4.2", 3, "version = 3\n" + old + ".options]\n", "version = 3\n" + old + on},
		{"2.4.2", 2, "version = 2\n" + current + ".options]\n", "version = 2\n" + current + on},
		{"2.2.10", 3, "disabled_plugins = ['zfs']\n", "disabled_plugins = ['zfs']\n\n" + current + on},
		{"2.3.0", 4, "version = 4\n", "version = 4\n\n" + current + on},
	} {
		runtime := facts.Runtime{Program: facts.Program{Version: test.release}, Config: facts.RuntimeConfig{Files: make([]facts.ConfigFile, 1)}}
		got, err := setInContainerd([]byte(test.in), runtime, test.version, facts.SystemdCgroup, true)
		if diff := cmp.Diff(test.want, string(got)); err != nil || diff != "" {
			t.Errorf("%s, %q: %v %s", test.release, test.in, err, diff)
		}
	}
}

// Under 2.2 a handler in the newer table would hide all that an import has in the older one.
func TestAnImportsVersionDecidesTheTable(t *testing.T) {
	runtime := facts.Runtime{Program: facts.Program{Version: "2.2.10"}, Config: facts.RuntimeConfig{Files: make([]facts.ConfigFile, 2)}}
	got, err := setInContainerd([]byte("version = 3\n"), runtime, 2, facts.SystemdCgroup, true)
	want := "version = 3\n\n[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc.options]\n  SystemdCgroup = true\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFlagGoesWithItsValue(t *testing.T) {
	got, err := withoutFlag([]byte("c:\n  command: [k, --port, '0', --ports=1]\n  args:\n  - --v=1\n  - --port=0\n"), []string{"c"}, "port")
	if want := "c:\n  command: [k, --ports=1]\n  args:\n  - --v=1\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheSysctlFileSortsLast(t *testing.T) {
	for want, files := range map[string][]string{
		"99-zz-kdoctor.conf": {"/usr/lib/sysctl.d/50-a.conf", "/etc/sysctl.d/99-sysctl.conf"},
		"zz-kdoctor.conf":    {"/etc/sysctl.d/k8s.conf"},
		"zzz-kdoctor.conf":   {"/etc/sysctl.d/k8s.conf", "/etc/sysctl.d/zz.conf", "/etc/sysctl.d/zzz-kdoctor.conf"},
	} {
		if got := winningSysctlFile(files); got != "/etc/sysctl.d/"+want {
			t.Errorf("%v: got %s", files, got)
		}
	}
}
