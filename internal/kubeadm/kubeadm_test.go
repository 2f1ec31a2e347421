package kubeadm

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const oldCluster = `apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer:
  timeoutForControlPlane: 4m0s
  extraArgs: {oidc-client-secret: open-sesame, profiling: "false"}
future: {bytes: 10000000, enabled: no}
`

func encoded(t *testing.T, version string, d *document) string {
	t.Helper()
	data, err := (&Config{version: version}).encode([]*document{d})
	must(t, err)
	return string(data)
}

func TestADocumentIsWrittenInTheVersionOfItsKubeadm(t *testing.T) {
	t.Parallel()
	d, err := documentOfKind("", []byte(oldCluster), clusterKind)
	must(t, err)
	d.set("encryptionAlgorithm", "ECDSA-P256", "a key")
	want := `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - name: oidc-client-secret
      value: open-sesame
    - name: profiling
      value: "false"
encryptionAlgorithm: ECDSA-P256 # a key
future:
  bytes: 10000000
  enabled: false
`
	if diff := cmp.Diff(want, encoded(t, "v1.34.3", d)); diff != "" {
		t.Error(diff)
	}
	old := encoded(t, "v1.29.4", d)
	if !strings.Contains(old, `profiling: "false"`) || !strings.Contains(old, "timeoutForControlPlane") || strings.Contains(old, "ECDSA") {
		t.Error(old)
	}
}

func TestTheFormOfAFileMakesNoDifference(t *testing.T) {
	t.Parallel()
	want, err := documentOfKind("", []byte(oldCluster), clusterKind)
	must(t, err)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(oldCluster, "\n", "\r\n"),
		"byte order mark": "\ufeff" + oldCluster,
		"unended":         strings.TrimSpace(oldCluster),
		"empty documents": "---\n# a comment\n---\n" + oldCluster + "---\n",
	} {
		got, err := documentOfKind("", []byte(text), clusterKind)
		if err != nil || !cmp.Equal(want.fields, got.fields) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for _, text := range []string{"", "- a list\n", "kind: [", "kind: Pod\n"} {
		if _, err := documentOfKind("", []byte(text), clusterKind); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestASecretIsMaskedAndSuchAFileRefused(t *testing.T) {
	t.Parallel()
	d, err := documentOfKind("", []byte(oldCluster), clusterKind)
	must(t, err)
	masked := d.mask()
	text := encoded(t, "v1.34.3", d)
	if !cmp.Equal(masked, []string{"apiServer.extraArgs: oidc-client-secret"}) || strings.Contains(text, "sesame") {
		t.Errorf("%v\n%s", masked, text)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	if err := new(Config).readGiven(path); err == nil || !strings.Contains(err.Error(), "masked") {
		t.Error(err)
	}
}

func podWith(words ...string) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "r/a:1", Command: words}}}}
}

func mount(pod *corev1.Pod, host, inside string) *corev1.Pod {
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: host}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: inside, VolumeSource: source})
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: inside, MountPath: inside})
	return pod
}

func TestARebuiltPodKeepsTheHandEditsOfItsMirror(t *testing.T) {
	t.Parallel()
	pod := mount(podWith("a", "--profiling=true", "--v=1", "--initial-cluster=a"), "/etc/ssl/certs", "/etc/ssl/certs")
	last := mount(podWith("a", "--v", "2", "--encryption-provider-config=/enc/c.yaml", "--initial-cluster=a,b"), "/keys", "/enc")
	want := []string{"has --encryption-provider-config=/enc/c.yaml", "has --v=2", "lacks --profiling", "mounts /keys at /enc"}
	if diff := cmp.Diff(want, keepEdits(pod, last)); diff != "" {
		t.Error(diff)
	}
	if left := compare(last, pod).lines(); left != nil {
		t.Error(left)
	}
}

func TestAMissingValueIsNamed(t *testing.T) {
	t.Parallel()
	c := &Config{}
	c.miss("scheduler.extraArgs", "it is gone")
	_, err := c.Manifest(t.Context(), facts.Scheduler, false)
	if err == nil || !strings.Contains(err.Error(), "scheduler.extraArgs (it is gone)") || !strings.Contains(err.Error(), "--config") {
		t.Error(err)
	}
	must(t, c.need("apiServer", "sched"))
}

func asStored(t *testing.T, configMap *corev1.ConfigMap) []byte {
	t.Helper()
	raw, err := configMap.Marshal()
	must(t, err)
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Raw: raw}).Marshal()
	must(t, err)
	return append([]byte(protobufMagic), envelope...)
}

// writeDatabase takes revisions as key and text. One without a text is a deletion.
func writeDatabase(t *testing.T, dir string, written time.Time, revisions ...[2]string) {
	t.Helper()
	path := dir + "/member/snap/db"
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	database, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, database.Update(func(tx *bbolt.Tx) error {
		keys, _ := tx.CreateBucket([]byte("key"))
		for i, revision := range revisions {
			key := "/registry/configmaps/kube-system/" + revision[0]
			entry := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), key)
			entry = protowire.AppendVarint(protowire.AppendTag(entry, 2, protowire.VarintType), 300)
			if revision[1] != "" {
				value := asStored(t, &corev1.ConfigMap{Data: map[string]string{"k": revision[1]}})
				entry = protowire.AppendBytes(protowire.AppendTag(entry, 5, protowire.BytesType), value)
			}
			must(t, keys.Put([]byte{byte(i)}, entry))
		}
		members, _ := tx.CreateBucket([]byte("members"))
		return members.Put([]byte("1"), []byte(`{"name": "cp1", "peerURLs": ["https://192.0.2.11:2380"]}`))
	}))
	must(t, database.Close())
	must(t, os.Chtimes(path, written, written))
}

func TestObjectsAreReadFromTheFilesOfAStoppedEtcd(t *testing.T) {
	t.Parallel()
	fs := rootfs.FS{Root: t.TempDir()}
	writeDatabase(t, fs.Root+"/var/lib/etcd", time.Now().Add(-time.Hour), [2]string{"a", "before the restore"})
	writeDatabase(t, fs.Root+"/data/etcd", time.Now(),
		[2]string{"a", "old"}, [2]string{"b", "x"}, [2]string{"a", "new"}, [2]string{"b", ""})
	store := NewStore(fs, probe.Dialer{}, &facts.Node{Role: facts.RoleControlPlane}, nil)
	if text, source, err := store.ConfigMapKey(t.Context(), "a", "k"); text != "new" || !strings.HasSuffix(source, "/data/etcd") {
		t.Error(text, source, err)
	}
	if text, _, err := store.ConfigMapKey(t.Context(), "b", "k"); !errors.Is(err, errAbsent) {
		t.Error(text, err)
	}

	must(t, os.Truncate(fs.Root+"/data/etcd/member/snap/db", int64(2*os.Getpagesize())))
	if text, _, err := store.ConfigMapKey(t.Context(), "a", "k"); err == nil || errors.Is(err, errAbsent) {
		t.Error("a cut database: ", text, err)
	}
}

func TestEtcdIsNeverStartedOnOtherData(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, test := range map[string]struct {
		written map[string]time.Time
		member  string
		want    string
	}{
		"its own":           {map[string]time.Time{"/var/lib/etcd": now}, "cp1", ""},
		"none":              {nil, "cp1", "never starts an empty one"},
		"from before":       {map[string]time.Time{"/var/lib/etcd": now.Add(-time.Minute), "/data/etcd": now}, "cp1", "written later"},
		"long unused":       {map[string]time.Time{"/var/lib/etcd": now.Add(-time.Hour)}, "cp1", "another directory"},
		"of another member": {map[string]time.Time{"/var/lib/etcd": now}, "cp2", "no member named cp2"},
	} {
		c := &Config{fs: rootfs.FS{Root: t.TempDir()}, node: &facts.Node{ManifestDir: facts.File{Modified: now}}}
		for dir, written := range test.written {
			writeDatabase(t, c.fs.Root+dir, written)
		}
		pod := podWith("etcd", "--data-dir=/var/lib/etcd", "--name="+test.member)
		_, _, err := c.etcdDataOf(mount(pod, "/var/lib/etcd", "/var/lib/etcd"), false)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheRecorderKeepsWhatIsCreated(t *testing.T) {
	t.Parallel()
	r, err := startRecorder("cp1")
	must(t, err)
	defer r.close()
	send := func(method, url string, body []byte) int {
		request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		response.Body.Close()
		return response.StatusCode
	}
	configMap := asStored(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
	got := []int{
		send(http.MethodPost, r.url+"/api/v1/configmaps", configMap),
		send(http.MethodPost, r.url+"/api/v1/secrets", []byte(`{"apiVersion": "v1", "kind": "Secret"}`)),
		send(http.MethodPatch, r.url+"/api/v1/nodes/cp1", []byte(`{"metadata": {"labels": {"a": "b"}}}`)),
		send(http.MethodGet, r.url+"/api/v1/configmaps/b", nil),
		send(http.MethodPost, strings.TrimSuffix(r.url, r.secret)+"/api/v1/configmaps", configMap),
	}
	if diff := cmp.Diff([]int{200, 200, 200, 404, 404}, got); diff != "" {
		t.Error(diff)
	}
	recording := r.recording()
	isLabeled := cmp.Equal(recording.Node.Labels, map[string]string{"a": "b"})
	if len(recording.Objects) != 1 || recording.Objects[0].GetName() != "a" || !isLabeled {
		t.Errorf("%+v", recording)
	}
}
