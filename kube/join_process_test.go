package kube

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/client/apiserver"
)

func TestTheArgumentsOfARunningJoin(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]apiserver.JoinRequest{
		"cp:6443 --token a.b --discovery-token-ca-cert-hash sha256:00": {
			Endpoint: "cp:6443", Token: "a.b", CAHashes: []string{"sha256:00"},
		},
		"--cri-socket unix:///run/a.sock --apiserver-advertise-address fd00::2 --token=a.b [fd00::1]:6443": {
			Endpoint: "[fd00::1]:6443", Token: "a.b",
		},
		"--config join.yaml --token": {},
	} {
		if diff := cmp.Diff(want, joinRequestOf(strings.Fields(line))); diff != "" {
			t.Errorf("%s:\n%s", line, diff)
		}
	}
}
