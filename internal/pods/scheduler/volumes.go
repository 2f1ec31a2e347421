package scheduler

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/facts"
)

// storage is the cluster's claims, volumes and storage classes, by name.
type storage struct {
	claims  map[string]*corev1.PersistentVolumeClaim // by namespace/name
	volumes map[string]*corev1.PersistentVolume
	classes map[string]facts.StorageClass
}

func newStorage(read *facts.Scheduling) storage {
	s := storage{
		claims:  map[string]*corev1.PersistentVolumeClaim{},
		volumes: map[string]*corev1.PersistentVolume{},
		classes: map[string]facts.StorageClass{},
	}
	for i, claim := range read.Claims.Value {
		s.claims[claim.Namespace+"/"+claim.Name] = &read.Claims.Value[i]
	}
	for i, volume := range read.Volumes.Value {
		s.volumes[volume.Name] = &read.Volumes.Value[i]
	}
	for _, class := range read.StorageClasses.Value {
		s.classes[class.Name] = class
	}
	return s
}

// volumeFilter models the VolumeBinding and VolumeZone plugins. What is wrong with a claim on every
// node, it adds to the verdict.
func (m *Model) volumeFilter(pod *corev1.Pod, verdict *Verdict) filter {
	var filters []filter
	var unbound []*corev1.PersistentVolumeClaim
	for _, claim := range m.usableClaims(pod, verdict) {
		if volume := m.storage.volumes[claim.Spec.VolumeName]; volume != nil {
			filters = append(filters, boundFilter(claim, volume))
		} else if !slices.Contains(unbound, claim) {
			unbound = append(unbound, claim)
		}
	}
	if len(unbound) > 0 {
		filters = append(filters, m.unboundFilter(unbound))
	}
	return func(node *nodeState) (blockers []Blocker) {
		for _, apply := range filters {
			blockers = append(blockers, apply(node)...)
		}
		return blockers
	}
}

// usableClaims returns the pod's claims that are bound, or wait for its node. It adds the others to the verdict.
func (m *Model) usableClaims(pod *corev1.Pod, verdict *Verdict) []*corev1.PersistentVolumeClaim {
	read := &m.cluster.Scheduling
	volumesKnown := read.Volumes.OK() && read.StorageClasses.OK()
	var usable []*corev1.PersistentVolumeClaim
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		claim := m.storage.claims[pod.Namespace+"/"+name]
		// A missing claim can be reported even to a user who may not list volumes.
		if !read.Claims.OK() || (claim != nil && !volumesKnown) {
			reason := cmp.Or(read.Claims.Error, read.Volumes.Error, read.StorageClasses.Error, "not read")
			verdict.Unknown = append(verdict.Unknown, "volumes: "+reason)
			break
		}
		if problem := m.storage.problemOf(claim); problem != "" {
			blocker := Blocker{Kind: Volume, Key: name, Detail: "claim " + name + " " + problem}
			verdict.Everywhere = append(verdict.Everywhere, blocker)
			continue
		}
		usable = append(usable, claim)
	}
	return usable
}

// problemOf returns "" for a claim that is bound, or that waits for its pod's node.
func (s storage) problemOf(claim *corev1.PersistentVolumeClaim) string {
	if claim == nil {
		return "does not exist"
	}
	className := claimClass(claim)
	class, classExists := s.classes[className]
	hasVolume := s.volumes[claim.Spec.VolumeName] != nil
	_, completed := claim.Annotations[bindCompleted]
	switch {
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case claim.Spec.VolumeName != "" && !hasVolume:
		return "names the volume " + claim.Spec.VolumeName + ", which does not exist"
	case hasVolume && completed:
		return ""
	case className == "":
		return "is not bound: it has no storage class, and no volume matches it"
	case !classExists:
		return "is not bound: there is no storage class " + className + ", and no volume matches it"
	case !class.WaitsForPod || hasVolume:
		return fmt.Sprintf("is not bound: %s, of class %s, has not provisioned a volume", class.Provisioner, className)
	}
	return ""
}

// boundFilter rules out the nodes from which a claim's volume cannot be used.
func boundFilter(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) filter {
	return func(node *nodeState) []Blocker {
		needs := missedZones(volume, node)
		if !reachable(volume, node) {
			needs = append(nodeAffinityOf(volume), needs...)
		} else if len(needs) == 0 {
			return nil
		}
		detail := fmt.Sprintf("volume %s of claim %s can be used only at %s", volume.Name, claim.Name, strings.Join(needs, ", "))
		return []Blocker{{Kind: Volume, Key: claim.Name, Detail: detail}}
	}
}

// nodeAffinityOf lists the expressions of a volume that has a required node affinity.
func nodeAffinityOf(volume *corev1.PersistentVolume) []string {
	var expressions []string
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, spec := range term.MatchExpressions {
			expressions = append(expressions, formatRequirement(spec))
		}
	}
	return expressions
}

// missedZones compares a volume's zone and region labels with those of a node that has any.
func missedZones(volume *corev1.PersistentVolume, node *nodeState) (missed []string) {
	// A volume's beta label is also met by the node's stable one.
	type topologyLabel struct{ key, stable string }
	topology := []topologyLabel{
		{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
		{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
	if !slices.ContainsFunc(topology, func(label topologyLabel) bool { return labels.Set(node.Labels).Has(label.key) }) {
		return nil
	}
	for _, label := range topology {
		wanted, ok := volume.Labels[label.key]
		if !ok {
			continue
		}
		actual := cmp.Or(node.Labels[label.key], node.Labels[label.stable])
		if !slices.Contains(strings.Split(wanted, "__"), actual) { // "__" separates the zones of a regional volume
			missed = append(missed, path.Base(label.key)+" "+wanted)
		}
	}
	return missed
}

// unboundClaim is a claim that gets its volume once the pod has a node.
type unboundClaim struct {
	*corev1.PersistentVolumeClaim
	class   facts.StorageClass
	volumes []*corev1.PersistentVolume // those that it could be bound to, the smallest first
}

// unboundFilter rules out the nodes on which a claim can be neither bound nor provisioned. From the
// smallest claim up, each takes the smallest volume that is left.
func (m *Model) unboundFilter(claims []*corev1.PersistentVolumeClaim) filter {
	slices.SortStableFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	var unbound []unboundClaim
	for _, claim := range claims {
		class := claimClass(claim)
		volumes := candidateVolumes(claim, class, m.cluster.Scheduling.Volumes.Value)
		slices.SortStableFunc(volumes, func(a, b *corev1.PersistentVolume) int {
			return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
		})
		unbound = append(unbound, unboundClaim{claim, m.storage.classes[class], volumes})
	}
	return func(node *nodeState) []Blocker { return tryBinding(unbound, node) }
}

func tryBinding(claims []unboundClaim, node *nodeState) (blockers []Blocker) {
	var taken []*corev1.PersistentVolume
	for _, claim := range claims {
		if selected, ok := claim.Annotations[selectedNode]; ok && selected != node.Name {
			detail := "claim " + claim.Name + " is being provisioned for node " + selected
			blockers = append(blockers, Blocker{Kind: Volume, Key: claim.Name + selected, Detail: detail})
			continue
		}
		i := slices.IndexFunc(claim.volumes, func(volume *corev1.PersistentVolume) bool {
			return !slices.Contains(taken, volume) && reachable(volume, node)
		})
		if i >= 0 {
			taken = append(taken, claim.volumes[i])
			continue
		}
		if !canProvision(claim.class, node) {
			detail := fmt.Sprintf("no free volume of class %s fits claim %s here, and none can be provisioned",
				claim.class.Name, claim.Name)
			blockers = append(blockers, Blocker{Kind: Volume, Key: claim.Name, Detail: detail})
		}
	}
	return blockers
}

// canProvision reports whether the class has a provisioner, and its allowedTopologies include the node.
func canProvision(class facts.StorageClass, node *nodeState) bool {
	if class.Provisioner == noProvisioner {
		return false
	}
	if len(class.Topologies) == 0 {
		return true
	}
	return slices.ContainsFunc(class.Topologies, func(term corev1.TopologySelectorTerm) bool {
		return matchesTopology(term, node)
	})
}

func matchesTopology(term corev1.TopologySelectorTerm, node *nodeState) bool {
	for _, expression := range term.MatchLabelExpressions {
		value, ok := node.Labels[expression.Key]
		if !ok || !slices.Contains(expression.Values, value) {
			return false
		}
	}
	return len(term.MatchLabelExpressions) > 0 // an empty term matches no node
}
