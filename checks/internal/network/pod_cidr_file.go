package network

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// foreignSubnet finds a CNI configuration that gives pods addresses which the cluster does not expect on this node.
func foreignSubnet(v *check.View, podCIDR facts.Setting) (finding.Finding, bool) {
	active := v.ActiveCNI()
	if active == nil {
		return finding.Finding{}, false
	}
	own := v.OwnNode()
	for _, subnet := range check.ParsePrefixes(strings.Join(active.Subnets, ",")) {
		switch {
		case !subnet.Addr().Is4():
		case !v.Node.Initialized() && outsidePodCIDR(v, subnet):
			f := check.Warn(subnet.String(), "A CNI configuration that is already here does not fit the pod CIDR").
				Evidencef(active.Path, "gives pods addresses from %s", subnet).
				SettingEvidencef(podCIDR, "the pod CIDR is %s", podCIDR.Value).
				Advise("A reset does not remove it, and the runtime would use it. Move it out of the directory.")
			return f, true
		case own != nil && len(own.Spec.PodCIDRs) > 0 && !overlapsPodCIDROf(own, subnet):
			return notOwnPodCIDR(v, *active, own, subnet), true
		}
	}
	return finding.Finding{}, false
}

func overlapsPodCIDROf(node *corev1.Node, subnet netip.Prefix) bool {
	return slices.ContainsFunc(check.ParsePrefixes(strings.Join(node.Spec.PodCIDRs, ",")), subnet.Overlaps)
}

// notOwnPodCIDR fails only for a file from before the Node. Whoever wrote one later may also have set up the routes.
func notOwnPodCIDR(v *check.View, config facts.CNIConfig, own *corev1.Node, subnet netip.Prefix) finding.Finding {
	leftover := config.Modified.Before(own.CreationTimestamp.Time)
	// A single node without taints runs the workloads itself, so no other needs a route to them.
	standalone := v.Node.Role == facts.RoleControlPlane && len(v.Cluster.Nodes.Value) == 1 && len(own.Spec.Taints) == 0
	f := check.FailIf(leftover && !standalone, subnet.String(),
		"The CNI configuration's subnet, %s, is not this node's podCIDR", subnet).
		Evidencef(config.Path, "gives pods addresses from %s", subnet).
		Evidencef("Node/"+own.Name, "has podCIDR %s", own.Spec.PodCIDR)
	if leftover {
		f = f.Evidencef(config.Path, "is older than the Node; kubeadm reset does not remove it")
	}
	for i := range v.Cluster.Nodes.Value {
		if other := &v.Cluster.Nodes.Value[i]; overlapsPodCIDROf(other, subnet) {
			f = f.Evidencef("Node/"+other.Name, "has podCIDR %s", other.Spec.PodCIDR)
			break
		}
	}
	cleanUp := "recreate the pods on this node"
	if config.Bridge != "" {
		cleanUp = "run `ip link delete " + config.Bridge + "`, and " + cleanUp
	}
	return f.Advise("Other nodes do not look for those pods here. Set the subnet to %s, or move the file away "+
		"and install a CNI plugin. Then %s.", own.Spec.PodCIDR, cleanUp).
		Because(finding.Any(checkid.CNIConfig))
}
