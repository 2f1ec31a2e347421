package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
)

// These are the volume binder's rules. Its own package would link every API group, which costs
// each run of kdoctor a fifth of its memory.
const (
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
	noProvisioner = "kubernetes.io/no-provisioner"
)

// classOf returns the storage class of a claim or volume. It prefers the annotation that older manifests use.
func classOf(meta *metav1.ObjectMeta, field string) string {
	if class, ok := meta.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return class
	}
	return field
}

func claimClass(claim *corev1.PersistentVolumeClaim) string {
	return classOf(&claim.ObjectMeta, ptr.Deref(claim.Spec.StorageClassName, ""))
}

// reachable reports whether a node meets a volume's node affinity. The binder looks only at the node's labels.
func reachable(volume *corev1.PersistentVolume, node *nodeState) bool {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return true
	}
	labelsOnly := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}
	matches, _ := helpers.MatchNodeSelectorTerms(labelsOnly, affinity.Required)
	return matches
}

// candidateVolumes returns the volumes of a class that the claim could be bound to. One that is reserved
// for the claim is its only choice.
func candidateVolumes(
	claim *corev1.PersistentVolumeClaim, class string, volumes []corev1.PersistentVolume,
) []*corev1.PersistentVolume {
	selector := labels.Everything()
	if claim.Spec.Selector != nil {
		parsed, err := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
		if err != nil {
			return nil
		}
		selector = parsed
	}
	var found []*corev1.PersistentVolume
	for i := range volumes {
		volume := &volumes[i]
		if classOf(&volume.ObjectMeta, volume.Spec.StorageClassName) != class || !satisfies(volume, claim) {
			continue
		}
		if isReservedFor(volume, claim) {
			return []*corev1.PersistentVolume{volume}
		}
		available := volume.Spec.ClaimRef == nil && volume.Status.Phase == corev1.VolumeAvailable
		if available && hasAccessModes(volume, claim) && selector.Matches(labels.Set(volume.Labels)) {
			found = append(found, volume)
		}
	}
	return found
}

// satisfies checks what even a reserved volume must meet.
func satisfies(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	if volume.DeletionTimestamp != nil {
		return false
	}
	const defaultMode = corev1.PersistentVolumeFilesystem
	has, wants := &volume.Spec, &claim.Spec
	largeEnough := has.Capacity.Storage().Cmp(*wants.Resources.Requests.Storage()) >= 0
	sameMode := ptr.Deref(has.VolumeMode, defaultMode) == ptr.Deref(wants.VolumeMode, defaultMode)
	sameAttributes := ptr.Deref(has.VolumeAttributesClassName, "") == ptr.Deref(wants.VolumeAttributesClassName, "")
	return largeEnough && sameMode && sameAttributes
}

func isReservedFor(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.Namespace != claim.Namespace || ref.Name != claim.Name {
		return false
	}
	return ref.UID == "" || ref.UID == claim.UID
}

func hasAccessModes(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	for _, mode := range claim.Spec.AccessModes {
		if !slices.Contains(volume.Spec.AccessModes, mode) {
			return false
		}
	}
	return true
}
