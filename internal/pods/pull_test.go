package pods

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestClassifyPull(t *testing.T) {
	const start = `failed to pull and unpack image "r.test/a:1": failed to resolve reference "r.test/a:1": `
	const request = `failed to do request: Head "https://r.test/v2/a/manifests/1": `
	for _, test := range []struct {
		want    Reason
		message string
	}{
		{NeedsLogin, "pull access denied, repository does not exist or may require authorization: " +
			"authorization failed: no basic auth credentials"},
		{RateLimit, "unexpected status from HEAD request to https://r.test/v2/a/manifests/1: 429 Too Many Requests"},
		{PullProxy, request + "proxyconnect tcp: dial tcp: lookup proxy: no such host"},
		{PullProxy, request + "Unauthorized"},
		{PullNetwork, request + "dial tcp 192.0.2.1:443: i/o timeout"},
		{PullNetwork, request + "EOF"},
		{Architecture, "no match for platform in manifest: not found"},
		{PullOther, "something new"},
	} {
		if got, _ := ClassifyPull(start + test.message); got != test.want {
			t.Errorf("%s: got %s", test.message, got)
		}
	}
}

func TestAShortNameThatCRIORefusesIsQuoted(t *testing.T) {
	const message = "short name mode is enforcing, but image name team/app:1 returns ambiguous list"
	d := inspectFailure(Diagnosis{Pod: &corev1.Pod{}}, message)
	if d.Reason != BadImageName || len(d.Evidence) != 1 || !strings.Contains(d.Evidence[0].Detail, message) {
		t.Errorf("got %+v", d)
	}
}

func TestInnermostOfBothContainerdLines(t *testing.T) {
	for _, layer := range []string{`failed to resolve reference "r.test/a:1": `, "failed to resolve image: "} {
		if got := Innermost(`failed to pull and unpack image "r.test/a:1": ` + layer + "no such host"); got != "no such host" {
			t.Errorf("got %q", got)
		}
	}
}

func TestEachRuntimesFailureToPullTheSandboxImage(t *testing.T) {
	for _, message := range []string{
		`failed to get sandbox image "r.test/pause:3.6": not found`,
		`failed pulling image "r.test/pause:3.6": Error response from daemon: manifest unknown`,
		`creating pod sandbox with name "k8s_a": initializing source docker://r.test/pause:3.6: network is unreachable`,
	} {
		if d := sandboxFailure(Diagnosis{Pod: &corev1.Pod{}}, message); d.Reason != SandboxImage {
			t.Errorf("%s: got %s", message, d.Reason)
		}
	}
}
