package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// claimSet holds the names of claims by namespace.
type claimSet map[string]map[string]bool

func (s claimSet) add(namespace, name string) {
	if s[namespace] == nil {
		s[namespace] = map[string]bool{}
	}
	s[namespace][name] = true
}

// onlyNamespace returns the one namespace of all the claims, or "" if there are several.
func (s claimSet) onlyNamespace() string {
	for namespace := range s {
		if len(s) == 1 {
			return namespace
		}
	}
	return ""
}

// claims stays within one namespace if it can, since the user may have no permissions beyond it.
func (r *reader) claims(ctx context.Context, wanted claimSet) facts.Fact[[]corev1.PersistentVolumeClaim] {
	var claims []corev1.PersistentVolumeClaim
	ref := apiserver.PersistentVolumeClaims(wanted.onlyNamespace())
	err := apiserver.List(ctx, r.client, ref, apiserver.Selector{}, func(claim *corev1.PersistentVolumeClaim) {
		if !wanted[claim.Namespace][claim.Name] {
			return
		}
		kept := *claim
		kept.ObjectMeta = apiserver.TrimMeta(&claim.ObjectMeta,
			"pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node", corev1.BetaStorageClassAnnotation)
		claims = append(claims, kept)
	})
	return apiserver.FactOf(claims, err)
}

// volumes keeps those that the claims are bound to, or could be.
func (r *reader) volumes(
	ctx context.Context, wanted claimSet, claims []corev1.PersistentVolumeClaim,
) facts.Fact[[]corev1.PersistentVolume] {
	bound := map[string]bool{}
	for _, claim := range claims {
		bound[claim.Spec.VolumeName] = true
	}
	var volumes []corev1.PersistentVolume
	ref := apiserver.PersistentVolumes()
	err := apiserver.List(ctx, r.client, ref, apiserver.Selector{}, func(volume *corev1.PersistentVolume) {
		claim := volume.Spec.ClaimRef
		reservedForAnother := claim != nil && !wanted[claim.Namespace][claim.Name]
		if reservedForAnother && !bound[volume.Name] {
			return
		}
		kept := *volume
		kept.ObjectMeta = apiserver.TrimMeta(&volume.ObjectMeta, corev1.BetaStorageClassAnnotation)
		// These two may hold passwords.
		kept.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{}
		kept.Spec.MountOptions = nil
		volumes = append(volumes, kept)
	})
	return apiserver.FactOf(volumes, err)
}

func (r *reader) storageClasses(ctx context.Context) facts.Fact[[]facts.StorageClass] {
	var classes []facts.StorageClass
	ref := apiserver.StorageClasses()
	err := apiserver.List(ctx, r.client, ref, apiserver.Selector{}, func(class *storagev1.StorageClass) {
		mode := ptr.Deref(class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		classes = append(classes, facts.StorageClass{
			Name:        class.Name,
			Provisioner: class.Provisioner,
			WaitsForPod: mode == storagev1.VolumeBindingWaitForFirstConsumer,
			Topologies:  class.AllowedTopologies,
		})
	})
	return apiserver.FactOf(classes, err)
}
