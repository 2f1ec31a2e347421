package pods

import "testing"

func TestClassifyPull(t *testing.T) {
	const start = `failed to pull and unpack image "r.test/a:1": failed to resolve reference "r.test/a:1": `
	for message, want := range map[string]Reason{
		"pull access denied, repository does not exist or may require authorization: authorization failed: no basic auth credentials": NeedsLogin,
		"unexpected status from HEAD request to https://r.test/v2/a/manifests/1: 429 Too Many Requests":                               RateLimit,
		`failed to do request: Head "https://r.test/v2/a/manifests/1": proxyconnect tcp: dial tcp: lookup proxy: no such host`:        PullProxy,
		`failed to do request: Head "https://r.test/v2/a/manifests/1": dial tcp 192.0.2.1:443: i/o timeout`:                           PullNetwork,
		"no match for platform in manifest: not found":                                                                                Architecture,
		`failed to do request: Head "https://r.test/v2/a/manifests/1": Unauthorized`:                                                  PullProxy,
		`failed to do request: Head "https://r.test/v2/a/manifests/1": EOF`:                                                           PullNetwork,
		"something new": PullOther,
	} {
		if got, _ := ClassifyPull(start + message); got != want {
			t.Errorf("%s: got %s", message, got)
		}
	}
}

func TestInnermostOfBothContainerdLines(t *testing.T) {
	for _, layer := range []string{`failed to resolve reference "r.test/a:1": `, "failed to resolve image: "} {
		if got := Innermost(`failed to pull and unpack image "r.test/a:1": ` + layer + "no such host"); got != "no such host" {
			t.Errorf("got %q", got)
		}
	}
}
