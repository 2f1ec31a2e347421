package host

import (
	"slices"
	"testing"

	"kdoctor/internal/facts"
)

func TestARegistryIsReachedUnderItsOwnName(t *testing.T) {
	for host, want := range map[string]endpoint{
		"docker.io":             {url: "https://registry-1.docker.io"},
		"registry-1.docker.io":  {url: "https://registry-1.docker.io"},
		"localhost:5000":        {url: "https://localhost:5000", skipVerify: true},
		"[::1]:5000":            {url: "https://[::1]:5000", skipVerify: true},
		"localhost.example.com": {url: "https://localhost.example.com"},
	} {
		got := below(t, nil).endpoints(host, facts.Runtime{})[0]
		if got.url != want.url || got.skipVerify != want.skipVerify {
			t.Errorf("%s: got %+v", host, got)
		}
	}
}

func TestAMirrorIsVerifiedAsItsRuntimeIsTold(t *testing.T) {
	r := below(t, map[string]string{
		"/etc/containerd/config.toml": `version = 2
[plugins."io.containerd.grpc.v1.cri".registry]
mirrors."quay.io".endpoint = ["https://mirror:5000"]
configs."mirror:5000".tls.ca_file = "/ca.pem"
configs."quay.io".tls.insecure_skip_verify = true
`,
		"/etc/containers/registries.conf":            "[[registry]]\nlocation = 'quay.io'\n[[registry.mirror]]\nlocation = 'mirror:5000'\n",
		"/etc/containers/certs.d/mirror:5000/ca.crt": "",
	})
	got := r.endpoints("quay.io", facts.Runtime{Kind: facts.Containerd, Config: r.containerdConfig(nil, "1.7.24")})
	if len(got) != 2 || !slices.Equal(got[0].cas, []string{"/ca.pem"}) || got[0].skipVerify || !got[1].skipVerify {
		t.Errorf("containerd: got %+v", got)
	}
	got = r.endpoints("quay.io", facts.Runtime{Kind: facts.CRIO, Config: r.crioConfig()})
	if !slices.Equal(got[0].cas, []string{"/etc/containers/certs.d/mirror:5000/ca.crt"}) {
		t.Errorf("CRI-O: got %+v", got)
	}
}
