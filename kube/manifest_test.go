package kube

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/conf"
)

func TestADigestComparesManifestsButConfirmsNoGuess(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: c, image: i, args: [pw1]}]}"
	_, manifests := below(t, map[string]string{
		"/m/a.yaml": pod,
		"/m/b.yaml": "# a copy\n" + pod,
		"/m/c.yaml": strings.Replace(pod, "pw1", "pw2", 1),
	}).manifestsIn("/m")
	a, b, c := manifests[0].Digest, manifests[1].Digest, manifests[2].Digest
	if a == "" || a != b || a == c {
		t.Errorf("got the digests %q, %q and %q", a, b, c)
	}

	var guess corev1.Pod
	conf.DecodeKind("", []byte(pod), &guess, "v1", "Pod")
	encoded, _ := guess.Marshal()
	if strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256(encoded)), a) {
		t.Error("the digest is a plain hash of the pod")
	}
}

func TestOtherProgramsFlagsAreNotTrustedByName(t *testing.T) {
	_, manifests := below(t, map[string]string{"/m/a.yaml": `---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {
  hostNetwork: true, containers: [{name: c, image: i, args: [--server=SECRET@db, --root=SECRET, --address=192.0.2.1],
  livenessProbe: {httpGet: {port: 80, path: "/health?key=SECRET"}}}]}}`}).manifestsIn("/m")
	if got := fmt.Sprintf("%+v", manifests[0]); strings.Contains(got, "SECRET") || !strings.Contains(got, "192.0.2.1") {
		t.Error(got)
	}
}

func TestAProjectedVolumeRefersToTheAPI(t *testing.T) {
	_, manifests := below(t, map[string]string{"/m/a.yaml": `---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: i}], volumes: [
  {name: own, projected: {sources: [{downwardAPI: {}}]}},
  {name: token, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}}`}).manifestsIn("/m")
	if got := fmt.Sprint(manifests[0].References); got != "[ServiceAccount]" {
		t.Error(got)
	}
}
