package host

import (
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
