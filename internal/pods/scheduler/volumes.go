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

// storage is the cluster's claims and volumes, by name.
type storage struct {
	claims  map[string]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]facts.StorageClass
}

func newStorage(read *facts.Scheduling) storage {
	s := storage{map[string]*corev1.PersistentVolumeClaim{}, map[string]*corev1.PersistentVolume{}, map[string]facts.StorageClass{}}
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

func (s storage) classOf(claim *corev1.PersistentVolumeClaim) string {
	return classOf(&claim.ObjectMeta, valueOr(claim.Spec.StorageClassName, ""))
}

// volumeFilter also adds what is wrong with a claim on every node to the verdict.
func (m *Model) volumeFilter(pod *corev1.Pod, verdict *Verdict) filter {
	read := &m.cluster.Scheduling
	var filters []filter
	var waiting []*corev1.PersistentVolumeClaim
	for _, use := range pod.Spec.Volumes {
		if use.PersistentVolumeClaim == nil {
			continue
		}
		name := use.PersistentVolumeClaim.ClaimName
		claim := m.storage.claims[pod.Namespace+"/"+name]
		if !read.Claims.OK() || claim != nil && (!read.Volumes.OK() || !read.StorageClasses.OK()) {
			verdict.Unknown = append(verdict.Unknown, "volumes: "+cmp.Or(read.Claims.Error, read.Volumes.Error, read.StorageClasses.Error, "not read"))
			break
		}
		if problem := m.storage.problemOf(claim); problem != "" {
			verdict.Everywhere = append(verdict.Everywhere, Blocker{Kind: Volume, Key: name, Detail: "claim " + name + " " + problem})
		} else if bound := m.storage.volumes[claim.Spec.VolumeName]; bound != nil {
			filters = append(filters, boundFilter(claim, bound))
		} else if !slices.Contains(waiting, claim) {
			waiting = append(waiting, claim)
		}
	}
	if len(waiting) > 0 {
		filters = append(filters, m.waitingFilter(waiting))
	}
	return func(node *nodeState) (blockers []Blocker) {
		for _, apply := range filters {
			blockers = append(blockers, apply(node)...)
		}
		return blockers
	}
}

// problemOf returns "" for a claim that is bound, or that waits for its pod's node.
func (s storage) problemOf(claim *corev1.PersistentVolumeClaim) string {
	if claim == nil {
		return "does not exist"
	}
	className, bound := s.classOf(claim), s.volumes[claim.Spec.VolumeName] != nil
	class, classExists := s.classes[className]
	switch _, completed := claim.Annotations[bindCompleted]; {
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case claim.Spec.VolumeName != "" && !bound:
		return "names the volume " + claim.Spec.VolumeName + ", which does not exist"
	case bound && completed:
		return ""
	case className == "":
		return "is not bound: it has no storage class, and no volume matches it"
	case !classExists:
		return "is not bound: there is no storage class " + className + ", and no volume matches it"
	case !class.WaitsForPod || bound:
		return fmt.Sprintf("is not bound: %s, of class %s, has not provided a volume", class.Provisioner, className)
	}
	return ""
}

func boundFilter(claim *corev1.PersistentVolumeClaim, bound *corev1.PersistentVolume) filter {
	return func(node *nodeState) []Blocker {
		var needs []string
		reaches := reachable(bound, node)
		if !reaches {
			for _, term := range bound.Spec.NodeAffinity.Required.NodeSelectorTerms {
				for _, r := range term.MatchExpressions {
					needs = append(needs, fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ",")))
				}
			}
		}
		if needs = append(needs, missedZones(bound, node)...); reaches && len(needs) == 0 {
			return nil
		}
		return []Blocker{{Kind: Volume, Key: claim.Name, Detail: fmt.Sprintf("volume %s of claim %s can be used only at %s", bound.Name, claim.Name, strings.Join(needs, ", "))}}
	}
}

// missedZones compares a volume's zone and region labels with those of a node that has any.
func missedZones(volume *corev1.PersistentVolume, node *nodeState) (missed []string) {
	keys := []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}
	if !slices.ContainsFunc(keys, labels.Set(node.Labels).Has) {
		return nil
	}
	for i, key := range keys {
		if wanted, ok := volume.Labels[key]; ok && !slices.Contains(strings.Split(wanted, "__"), cmp.Or(node.Labels[key], node.Labels[keys[i%2]])) {
			missed = append(missed, path.Base(key)+" "+wanted)
		}
	}
	return missed
}

// waitingFilter is for the claims that get their volumes once the pod has a node. From the smallest
// claim up, each takes the smallest volume that is left.
func (m *Model) waitingFilter(claims []*corev1.PersistentVolumeClaim) filter {
	slices.SortStableFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	free := make([][]*corev1.PersistentVolume, len(claims))
	for i, claim := range claims {
		free[i] = candidates(claim, m.storage.classOf(claim), m.cluster.Scheduling.Volumes.Value)
		slices.SortStableFunc(free[i], func(a, b *corev1.PersistentVolume) int {
			return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
		})
	}
	return func(node *nodeState) (blockers []Blocker) {
		var taken []*corev1.PersistentVolume
		for i, claim := range claims {
			class := m.storage.classes[m.storage.classOf(claim)]
			if selected, ok := claim.Annotations[selectedNode]; ok && selected != node.Name {
				blockers = append(blockers, Blocker{Kind: Volume, Key: claim.Name + selected, Detail: "claim " + claim.Name + " is being provisioned for node " + selected})
			} else if j := slices.IndexFunc(free[i], func(v *corev1.PersistentVolume) bool { return !slices.Contains(taken, v) && reachable(v, node) }); j >= 0 {
				taken = append(taken, free[i][j])
			} else if class.Provisioner == noProvisioner || !allows(class, node) {
				blockers = append(blockers, Blocker{Kind: Volume, Key: claim.Name, Detail: fmt.Sprintf("no free volume of class %s fits claim %s here, and none can be provisioned", class.Name, claim.Name)})
			}
		}
		return blockers
	}
}

func allows(class facts.StorageClass, node *nodeState) bool {
	return len(class.Topologies) == 0 || slices.ContainsFunc(class.Topologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			return !labels.Set(node.Labels).Has(r.Key) || !slices.Contains(r.Values, node.Labels[r.Key])
		})
	})
}
