package cluster

import (
	"context"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// scheduling reads what decides where the pods without a node fit, and nothing if there are none.
func (r *reader) scheduling(ctx context.Context, into *facts.Scheduling, pods []corev1.Pod) {
	unscheduled := false
	claims := claimSet{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		unscheduled = true
		for _, volume := range pod.Spec.Volumes { // trimPod has kept only claims
			claims.add(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	if !unscheduled {
		into.Placed = facts.Fact[[]facts.Placed]{}
		return
	}
	var group task.Group
	group.Go(func() { into.Namespaces = r.namespaceLabels(ctx) })
	group.Go(func() { into.ResourceClaims = r.resourceClaims(ctx, pods) })
	if len(claims) > 0 {
		group.Go(func() {
			into.Claims = r.claims(ctx, claims)
			into.Volumes = r.volumes(ctx, claims, into.Claims.Value)
			into.StorageClasses = r.storageClasses(ctx)
		})
	}
	if into.Placed.State == facts.NotCollected {
		group.Go(func() { into.Placed = r.placedPods(ctx) })
	}
	group.Wait()
}

// resourceClaims asks whether the ResourceClaims of the pods that no scheduler has reported on exist.
func (r *reader) resourceClaims(ctx context.Context, pods []corev1.Pod) map[string]facts.Outcome {
	const maxClaims = 20
	refs := map[string]apiserver.Ref{}
	for i := range pods {
		pod := &pods[i]
		untried := pod.Spec.NodeName == "" && facts.PodCondition(pod, corev1.PodScheduled).Status == ""
		for _, claim := range pod.Spec.ResourceClaims {
			if name, _ := facts.ResourceClaimOf(pod, claim); untried && name != "" && len(refs) < maxClaims {
				refs[pod.Namespace+"/"+name] = apiserver.ResourceClaims(pod.Namespace).Named(name)
			}
		}
	}
	// Before 1.34 the API has another version, and every claim would seem to be missing.
	if len(refs) == 0 || !r.client.MayServe(ctx, "resource.k8s.io/v1") {
		return nil
	}
	found := map[string]facts.Outcome{}
	for key, ref := range refs {
		found[key] = apiserver.OutcomeOf(r.client.Exists(ctx, ref))
	}
	return found
}

func (r *reader) namespaceLabels(ctx context.Context) facts.Fact[map[string]map[string]string] {
	labels := map[string]map[string]string{}
	err := apiserver.List(ctx, r.client, apiserver.Namespaces(), apiserver.Selector{}, func(namespace *corev1.Namespace) {
		labels[namespace.Name] = namespace.Labels
	})
	return apiserver.FactOf(labels, err)
}

func (r *reader) placedPods(ctx context.Context) facts.Fact[[]facts.Placed] {
	placed := newTally()
	selector := apiserver.Selector{Fields: notFinished + ",spec.nodeName!="}
	err := apiserver.List(ctx, r.client, apiserver.Pods(""), selector, placed.add)
	return apiserver.FactOf(placed.groups, err)
}

// tally folds pods that are alike into one entry, so that memory follows the number of workloads.
type tally struct {
	groups []facts.Placed
	index  map[string]int
	nodes  map[string]string // one copy of each name
}

func newTally() *tally { return &tally{index: map[string]int{}, nodes: map[string]string{}} }

func (t *tally) add(pod *corev1.Pod) {
	node := pod.Spec.NodeName
	if node == "" {
		return
	}
	placed := facts.Placed{
		Namespace:   pod.Namespace,
		Labels:      pod.Labels,
		Requests:    facts.Requests(pod),
		HostPorts:   facts.HostPorts(pod),
		Terminating: pod.DeletionTimestamp != nil,
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		placed.AntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	key, _ := json.Marshal(placed) // plain data always encodes
	i, seen := t.index[string(key)]
	if !seen {
		i = len(t.groups)
		placed.Labels = maps.Clone(pod.Labels)
		placed.Nodes = map[string]int{}
		t.index[string(key)] = i
		t.groups = append(t.groups, placed)
	}
	if t.nodes[node] == "" {
		t.nodes[node] = node
	}
	t.groups[i].Nodes[t.nodes[node]]++
}
