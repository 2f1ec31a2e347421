package conf

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func TestAFileThatStartsWithABraceIsReadAsKubernetesDoes(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	const head = `{"apiVersion": "v1", "kind": "Pod"`
	for _, text := range asSaved(
		head+"}\n", head+",\n}\n", "\n"+head+"}\n# note\n", "# note\n"+head+",}\n",
		"{apiVersion: v1, kind: Pod}\n", "---\n{apiVersion: v1, kind: Pod}\n",
		head+`, "metadata": {"name": "\ud83d\ude00\/"}}`, "\t"+head+"}\n",
	) {
		_, err := runtime.Decode(serializer.NewCodecFactory(scheme).UniversalDeserializer(), []byte(text))
		if _, outcome := DecodeKind("", []byte(text), new(corev1.Pod), "v1", "Pod"); outcome.OK() != (err == nil) {
			t.Errorf("%q: Kubernetes says %v, and we say %+v", text, err, outcome)
		}
	}
	if _, outcome := DecodeKind("", []byte(head+",\n}\n"), new(corev1.Pod), "v1", "Pod"); outcome.ErrorLine != 2 {
		t.Errorf("got %+v", outcome)
	}
}

func TestAMergedKeyHasItsLineAndIsOverridden(t *testing.T) {
	const head = "a: &a {x: one}\nb: &b {x: two, z: two}\nc:\n"
	for _, merge := range []string{"  <<: [*a, *b]\n", "  <<: *a\n"} {
		edited, err := SetYAML([]byte(head+merge), []string{"c", "x"}, "new")
		if line := ParseYAML([]byte(head+merge)).Line("c", "x"); line != 1 || string(edited) != head+merge+"  x: new\n" {
			t.Errorf("%q gave line %d, %q and %v", merge, line, edited, err)
		}
	}
}
