package api

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// scheduling reads what decides where the pods without a node fit, and nothing if there are none.
func (c *Client) scheduling(ctx context.Context, into *facts.Scheduling, pods []corev1.Pod) {
	unplaced, claims := false, map[string]bool{}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			unplaced = true
			for _, volume := range pod.Spec.Volumes {
				claims[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName] = true
			}
		}
	}
	if !unplaced {
		into.Placed = facts.Fact[[]facts.Placed]{}
		return
	}
	var group task.Group
	group.Go(func() {
		labels := map[string]map[string]string{}
		err := List(ctx, c, "/api/v1/namespaces", func(page *corev1.NamespaceList) {
			for _, namespace := range page.Items {
				labels[namespace.Name] = namespace.Labels
			}
		})
		into.Namespaces = factOf(labels, err)
	})
	if len(claims) > 0 {
		group.Go(func() { c.storage(ctx, into, claims) })
	}
	if into.Placed.State == facts.NotCollected {
		placed := newTally()
		err := List(ctx, c, "/api/v1/pods?"+unfinished+",spec.nodeName!=", func(page *corev1.PodList) {
			for i := range page.Items {
				placed.add(&page.Items[i])
			}
		})
		into.Placed = factOf(placed.groups, err)
	}
	group.Wait()
}

func (c *Client) storage(ctx context.Context, into *facts.Scheduling, wanted map[string]bool) {
	var claims []corev1.PersistentVolumeClaim
	var namespaces []string
	path := "/api/v1/persistentvolumeclaims"
	for key := range wanted {
		namespace, _, _ := strings.Cut(key, "/")
		namespaces = append(namespaces, namespace)
	}
	if namespaces = slices.Compact(namespaces); len(namespaces) == 1 { // the user may have no rights beyond it
		path = "/api/v1/namespaces/" + namespaces[0] + "/persistentvolumeclaims"
	}
	err := List(ctx, c, path, func(page *corev1.PersistentVolumeClaimList) {
		for _, claim := range page.Items {
			if wanted[claim.Namespace+"/"+claim.Name] {
				claim.ObjectMeta = trimMeta(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node", corev1.BetaStorageClassAnnotation)
				claims = append(claims, claim)
			}
		}
	})
	into.Claims = factOf(claims, err)
	named := map[string]bool{}
	for _, claim := range claims {
		named[claim.Spec.VolumeName] = true
	}
	var volumes []corev1.PersistentVolume
	err = List(ctx, c, "/api/v1/persistentvolumes", func(page *corev1.PersistentVolumeList) {
		for _, volume := range page.Items {
			if ref := volume.Spec.ClaimRef; named[volume.Name] || ref == nil || wanted[ref.Namespace+"/"+ref.Name] {
				volume.ObjectMeta, volume.Spec.PersistentVolumeSource, volume.Spec.MountOptions = trimMeta(&volume.ObjectMeta, corev1.BetaStorageClassAnnotation), corev1.PersistentVolumeSource{}, nil
				volumes = append(volumes, volume)
			}
		}
	})
	into.Volumes = factOf(volumes, err)
	var classes []facts.StorageClass
	err = List(ctx, c, "/apis/storage.k8s.io/v1/storageclasses", func(page *storagev1.StorageClassList) {
		for _, class := range page.Items {
			waits := class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
			classes = append(classes, facts.StorageClass{Name: class.Name, Provisioner: class.Provisioner, WaitsForPod: waits, Topologies: class.AllowedTopologies})
		}
	})
	into.StorageClasses = factOf(classes, err)
}

// tally folds pods that are alike into one entry, so that memory follows the number of workloads.
type tally struct {
	groups []facts.Placed
	index  map[string]int
	nodes  map[string]string // one copy of each name
}

func newTally() *tally { return &tally{index: map[string]int{}, nodes: map[string]string{}} }

func (t *tally) add(pod *corev1.Pod) {
	if t == nil || pod.Spec.NodeName == "" {
		return
	}
	placed := facts.Placed{
		Namespace: pod.Namespace, Labels: pod.Labels, Requests: facts.Requests(pod),
		HostPorts: facts.HostPorts(pod), Terminating: pod.DeletionTimestamp != nil,
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		placed.AntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	key, _ := json.Marshal(placed)
	i, seen := t.index[string(key)]
	if !seen {
		i, placed.Labels, placed.Nodes = len(t.groups), maps.Clone(pod.Labels), map[string]int{}
		t.index[string(key)], t.groups = i, append(t.groups, placed)
	}
	if t.nodes[pod.Spec.NodeName] == "" {
		t.nodes[pod.Spec.NodeName] = pod.Spec.NodeName
	}
	t.groups[i].Nodes[t.nodes[pod.Spec.NodeName]]++
}
