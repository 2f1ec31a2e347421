package containerd

import (
	"slices"
	"testing"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

func TestCompare(t *testing.T) {
	const status = `{"containerdRootDir":"/data","stateDir":"/run/containerd/io.containerd.grpc.v1.cri","sandboxImage":"p:1",
		"registry":{"configPath":"","mirrors":{"a":{"endpoint":["m"]}}},"containerd":{"defaultRuntimeName":"runc"}}`
	const cri = `[plugins."io.containerd.grpc.v1.cri"]
		containerd.default_runtime_name = "runc"
		`
	const mirror = "registry.mirrors.a.endpoint = ['m']\n"
	for _, test := range []struct {
		dump string
		want []string // the keys that differ, except the default handler's SystemdCgroup
	}{
		{"root = '/data/'\nstate = '/flag/overrides/it'\n" + cri + mirror + "sandbox_image = 'p:1'", nil},
		{"root = '/other'\n" + cri + mirror, []string{"root"}},
		{cri, []string{"registry.mirrors.a.endpoint"}},
		{cri + mirror + "containerd.runtimes.runc.options.SystemdCgroup = true", nil},
		{cri + mirror + "containerd.runtimes.b.options.SystemdCgroup = true", []string{"containerd.runtimes.b.options.SystemdCgroup"}},
		{cri + mirror + "systemd_cgroup = true", []string{"systemd_cgroup"}},
	} {
		next, err := conf.ParseTOML([]byte(test.dump))
		if err != nil {
			t.Fatal(err)
		}
		defaults, _ := conf.ParseTOML([]byte("version = 2"))
		var got []string
		for _, difference := range Compare(status, facts.Settings{{Name: "state"}}, next, defaults) {
			if !difference.Is(facts.SystemdCgroup) {
				got = append(got, difference.Key)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v", test.dump, got)
		}
	}
}
