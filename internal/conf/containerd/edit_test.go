package containerd

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
)

func TestSystemdCgroupGoesWhereItTakesEffect(t *testing.T) {
	const old = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc`
	const current = `[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc`
	const short = "[plugins.cri.containerd.runtimes.runc"
	const kind, on = "]\n  runtime_type = \"io.containerd.runc.v2\"\n", ".options]\n  SystemdCgroup = true\n"
	for _, test := range []struct {
		release  string
		version  int
		in, want string
	}{
		{"1.7.24", 1, "", "version = 2\n\n" + old + kind + "\n" + old + on},
		{"1.7.24", 1, old + on, "version = 2\n" + old + on + "\n" + old + kind},
		{"1.6.20", 1, "[plugins.cri]\n", "[plugins.cri]\n\n" + short + kind + "\n" + short + on},
		{"2.1.4", 3, "version = 3\n" + current + ".options]\n", "version = 3\n" + current + on},
		{"2.1.4", 2, "version = 2\n", "version = 2\n\n" + old + on},
		{"2.4.2", 3, "version = 3\n" + old + ".options]\n", "version = 3\n" + old + on},
		{"2.4.2", 2, "version = 2\n" + current + ".options]\n", "version = 2\n" + current + on},
		{"2.2.10", 3, "disabled_plugins = ['zfs']\n", "disabled_plugins = ['zfs']\n\n" + current + on},
		{"2.3.0", 4, "version = 4\n", "version = 4\n\n" + current + on},
	} {
		runtime := facts.Runtime{
			Program: facts.Program{Version: test.release},
			Config:  facts.RuntimeConfig{Files: make([]facts.ConfigFile, 1)},
		}
		got, err := Set([]byte(test.in), runtime, test.version, facts.SystemdCgroup, true)
		if diff := cmp.Diff(test.want, string(got)); err != nil || diff != "" {
			t.Errorf("%s, %q: %v %s", test.release, test.in, err, diff)
		}
	}
}

// Under 2.2 a handler in the newer table would hide all that an import has in the older one.
func TestAnImportsVersionDecidesTheTable(t *testing.T) {
	runtime := facts.Runtime{
		Program: facts.Program{Version: "2.2.10"},
		Config:  facts.RuntimeConfig{Files: make([]facts.ConfigFile, 2)},
	}
	got, err := Set([]byte("version = 3\n"), runtime, 2, facts.SystemdCgroup, true)
	want := "version = 3\n\n[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc.options]\n  SystemdCgroup = true\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}
