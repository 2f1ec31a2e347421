package scheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestVolumesThatAClaimMayTake(t *testing.T) {
	size := func(text string) corev1.ResourceList { return corev1.ResourceList{"storage": resource.MustParse(text)} }
	once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: once,
			Resources:   corev1.VolumeResourceRequirements{Requests: size("1Gi")},
			Selector:    &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "fast"}},
		},
	}
	type volume = corev1.PersistentVolume
	for name, c := range map[string]struct {
		change func(*volume)
		want   int
	}{
		"free":            {func(*volume) {}, 1},
		"too small":       {func(v *volume) { v.Spec.Capacity = size("1000Mi") }, 0},
		"another class":   {func(v *volume) { v.Spec.StorageClassName = "slow" }, 0},
		"class as before": {func(v *volume) { v.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: "slow"} }, 0},
		"a block device":  {func(v *volume) { v.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }, 0},
		"read-only":       {func(v *volume) { v.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany} }, 0},
		"released":        {func(v *volume) { v.Status.Phase = corev1.VolumeReleased }, 0},
		"not selected":    {func(v *volume) { v.Labels = nil }, 0},
		"another's":       {func(v *volume) { v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "n", Name: "other"} }, 0},
		"reserved": {func(v *volume) {
			v.Labels, v.Spec.ClaimRef = nil, &corev1.ObjectReference{Namespace: "n", Name: "data"}
		}, 1},
	} {
		v := volume{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"tier": "fast"}},
			Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
			Spec:       corev1.PersistentVolumeSpec{StorageClassName: "local", AccessModes: once, Capacity: size("1Gi")},
		}
		c.change(&v)
		if len(candidateVolumes(claim, "local", []volume{v})) != c.want {
			t.Errorf("%s: want %d candidates", name, c.want)
		}
	}
}
