package scheduler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kdoctor/internal/facts"
)

// provisioningWaits finds the claims for which the scheduler has chosen a node. It then waits for their
// volumes for up to ten minutes.
func (m *Model) provisioningWaits(pod *corev1.Pod) []Blocker {
	var blockers []Blocker
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := m.storage.claims[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName]
		if claim == nil || claim.Spec.VolumeName != "" || claim.Annotations[selectedNode] == "" {
			continue
		}
		provisioner := "of class " + claimClass(claim)
		if class, known := m.storage.classes[claimClass(claim)]; known {
			provisioner = class.Provisioner
		}
		detail := fmt.Sprintf("the scheduler has chosen %s, and waits for the provisioner %s to "+
			"create the volume of claim %s",
			claim.Annotations[selectedNode], provisioner, claim.Name)
		blockers = append(blockers, Blocker{Kind: Provisioning, Key: provisioner, Detail: detail})
	}
	return blockers
}

// resourceClaimWaits finds the ResourceClaims that do not exist. The pod enters the queue only once they do.
func (m *Model) resourceClaimWaits(pod *corev1.Pod) []Blocker {
	var blockers []Blocker
	for _, claim := range pod.Spec.ResourceClaims {
		name, made := facts.ResourceClaimOf(pod, claim)
		switch {
		case !made:
			template := "ResourceClaimTemplate " + ptr.Deref(claim.ResourceClaimTemplateName, "")
			detail := "no ResourceClaim has been made from " + template + ", which may not exist"
			blockers = append(blockers, Blocker{Kind: ResourceClaim, Key: template, Detail: detail})
		case m.cluster.Scheduling.ResourceClaims[pod.Namespace+"/"+name].State == facts.Absent:
			missing := "ResourceClaim " + name
			blockers = append(blockers, Blocker{Kind: ResourceClaim, Key: missing, Detail: missing + " does not exist"})
		}
	}
	return blockers
}
