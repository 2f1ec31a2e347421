package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/facts"
)

// volumeFilter also adds what is wrong with a claim on every node to the verdict.
func (m *Model) volumeFilter(pod *corev1.Pod, verdict *Verdict) filter {
	storage := &m.cluster.Scheduling
	var filters []filter
	for _, use := range pod.Spec.Volumes {
		if use.PersistentVolumeClaim == nil {
			continue
		}
		if !storage.Claims.OK() || !storage.Volumes.OK() || !storage.StorageClasses.OK() {
			verdict.Unseen = append(verdict.Unseen, "volumes: "+cmp.Or(storage.Claims.Error, storage.Volumes.Error, storage.StorageClasses.Error, "not read"))
			break
		}
		name := use.PersistentVolumeClaim.ClaimName
		perNode, problem := m.claimFilter(pod.Namespace, name)
		if problem != "" {
			verdict.Everywhere = append(verdict.Everywhere, Blocker{Kind: Volume, Key: name, Detail: "claim " + name + " " + problem})
		} else {
			filters = append(filters, perNode)
		}
	}
	return func(node *nodeState) (blockers []Blocker) {
		for _, apply := range filters {
			blockers = append(blockers, apply(node)...)
		}
		return blockers
	}
}

func (m *Model) claimFilter(namespace, name string) (perNode filter, problem string) {
	storage := &m.cluster.Scheduling
	i := slices.IndexFunc(storage.Claims.Value, func(c corev1.PersistentVolumeClaim) bool { return c.Namespace == namespace && c.Name == name })
	if i < 0 {
		return nil, "does not exist"
	}
	claim := &storage.Claims.Value[i]
	className := classOf(&claim.ObjectMeta, valueOr(claim.Spec.StorageClassName, ""))
	class := slices.IndexFunc(storage.StorageClasses.Value, func(c facts.StorageClass) bool { return c.Name == className })
	bound := slices.IndexFunc(storage.Volumes.Value, func(v corev1.PersistentVolume) bool { return v.Name == claim.Spec.VolumeName })
	_, completed := claim.Annotations[bindCompleted]
	switch {
	case claim.DeletionTimestamp != nil:
		return nil, "is being deleted"
	case claim.Spec.VolumeName != "" && bound < 0:
		return nil, "names the volume " + claim.Spec.VolumeName + ", which does not exist"
	case bound >= 0 && completed:
		return boundFilter(claim, &storage.Volumes.Value[bound]), ""
	case className == "":
		return nil, "is not bound: it has no storage class, and no volume matches it"
	case class < 0:
		return nil, "is not bound: there is no storage class " + className + ", and no volume matches it"
	case !storage.StorageClasses.Value[class].WaitsForPod || bound >= 0:
		return nil, fmt.Sprintf("is not bound: %s, of class %s, has not provided a volume", storage.StorageClasses.Value[class].Provisioner, className)
	}
	return m.waitingFilter(claim, storage.StorageClasses.Value[class]), ""
}

func boundFilter(claim *corev1.PersistentVolumeClaim, bound *corev1.PersistentVolume) filter {
	return func(node *nodeState) []Blocker {
		var needs []string
		if !reachable(bound, node) {
			for _, term := range bound.Spec.NodeAffinity.Required.NodeSelectorTerms {
				for _, r := range term.MatchExpressions {
					needs = append(needs, fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ",")))
				}
			}
			needs = append(needs, "")
		}
		_, zoned := node.Labels[corev1.LabelTopologyZone]
		if zones, ok := bound.Labels[corev1.LabelTopologyZone]; ok && zoned && !slices.Contains(strings.Split(zones, "__"), node.Labels[corev1.LabelTopologyZone]) {
			needs = append(needs, "zone "+zones)
		}
		if len(needs) == 0 {
			return nil
		}
		where := strings.TrimSuffix(strings.Join(needs, ", "), ", ")
		return []Blocker{{Kind: Volume, Key: claim.Name, Detail: fmt.Sprintf("volume %s of claim %s can be used only at %s", bound.Name, claim.Name, where)}}
	}
}

// waitingFilter is for a claim that gets its volume once the pod has a node.
func (m *Model) waitingFilter(claim *corev1.PersistentVolumeClaim, class facts.StorageClass) filter {
	free := candidates(claim, class.Name, m.cluster.Scheduling.Volumes.Value)
	return func(node *nodeState) []Blocker {
		if selected, ok := claim.Annotations[selectedNode]; ok && selected != node.Name {
			return []Blocker{{Kind: Volume, Key: claim.Name + selected, Detail: "claim " + claim.Name + " is being provisioned for node " + selected}}
		}
		provisions := class.Provisioner != "" && class.Provisioner != noProvisioner
		if provisions && allows(class, node) || slices.ContainsFunc(free, func(v *corev1.PersistentVolume) bool { return reachable(v, node) }) {
			return nil
		}
		return []Blocker{{Kind: Volume, Key: claim.Name, Detail: fmt.Sprintf("no free volume of class %s fits claim %s here, and none can be provisioned", class.Name, claim.Name)}}
	}
}

func allows(class facts.StorageClass, node *nodeState) bool {
	return len(class.Topologies) == 0 || slices.ContainsFunc(class.Topologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			return !labels.Set(node.Labels).Has(r.Key) || !slices.Contains(r.Values, node.Labels[r.Key])
		})
	})
}
