package host

import (
	"fmt"
	"net/http"
	"net/http/httptest"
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

func TestOnlyA404SaysThatARegistryLacksAnImage(t *testing.T) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	defer server.Close()
	mux.HandleFunc("HEAD /v2/there/manifests/1", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/v2/moved/", http.RedirectHandler("/nowhere", http.StatusTemporaryRedirect))
	mux.HandleFunc("/v2/limited/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"token": %q}`, r.FormValue("scope"))
	})
	for _, scope := range []string{"public", "private"} {
		mux.HandleFunc("/v2/"+scope+"/", func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer public" {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			w.Header().Set("Www-Authenticate", `Bearer realm="`+server.URL+`/token",scope="`+scope+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		})
	}
	for image, want := range map[string]bool{
		"there:1": false, "there:2": true, "moved:1": true, "limited:1": false, "public:1": true, "private:1": false,
	} {
		if got := lacksImage(t.Context(), server.Client().Transport, server.URL, "registry.test/"+image); got != want {
			t.Errorf("%s: got %v", image, got)
		}
	}
}
