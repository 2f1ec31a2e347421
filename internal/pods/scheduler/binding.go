package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	helpers "k8s.io/component-helpers/scheduling/corev1"
)

// These are the volume binder's rules. Its own package would link every API group, which costs
// each run of kdoctor a fifth of its memory.
const (
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
	noProvisioner = "kubernetes.io/no-provisioner"
)

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

// classOf prefers the annotation that older manifests use.
func classOf(meta *metav1.ObjectMeta, field string) string {
	if class, ok := meta.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return class
	}
	return field
}

func reachable(volume *corev1.PersistentVolume, node *nodeState) bool {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return true
	}
	matches, _ := helpers.MatchNodeSelectorTerms(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}, affinity.Required)
	return matches
}

// candidates returns the volumes of a class that the claim could be bound to. One that is reserved
// for the claim is its only choice.
func candidates(claim *corev1.PersistentVolumeClaim, class string, volumes []corev1.PersistentVolume) (found []*corev1.PersistentVolume) {
	selector := labels.Everything()
	if claim.Spec.Selector != nil {
		var err error
		if selector, err = metav1.LabelSelectorAsSelector(claim.Spec.Selector); err != nil {
			return nil
		}
	}
	for i := range volumes {
		volume := &volumes[i]
		if classOf(&volume.ObjectMeta, volume.Spec.StorageClassName) != class || !serves(volume, claim) {
			continue
		}
		if ref := volume.Spec.ClaimRef; ref != nil {
			if ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID) {
				return []*corev1.PersistentVolume{volume}
			}
			continue
		}
		lacksMode := slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
			return !slices.Contains(volume.Spec.AccessModes, mode)
		})
		if volume.Status.Phase == corev1.VolumeAvailable && !lacksMode && selector.Matches(labels.Set(volume.Labels)) {
			found = append(found, volume)
		}
	}
	return found
}

func serves(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	const usual = corev1.PersistentVolumeFilesystem
	return volume.DeletionTimestamp == nil && volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 &&
		valueOr(volume.Spec.VolumeMode, usual) == valueOr(claim.Spec.VolumeMode, usual) &&
		valueOr(volume.Spec.VolumeAttributesClassName, "") == valueOr(claim.Spec.VolumeAttributesClassName, "")
}
