package checks

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/node"
	"kdoctor/internal/facts"
)

// The subjects of nodes.control-planes that are not flags. Users can name them in /etc/kdoctor.yaml.
const (
	subjectClusterCA         = "the cluster's CA"
	subjectServiceAccountKey = "the service account key"
)

// newMember extracts from a snapshot what is compared between nodes.
func newMember(target string, v *check.View) *check.Member {
	member := &check.Member{
		Target:          target,
		Name:            v.Name(),
		SystemUUID:      v.Node.Machine.SystemUUID,
		MachineID:       v.Node.Machine.MachineID,
		BootID:          v.Node.Machine.BootID,
		SourceAddress:   nodeAddress(v),
		DuplicateNodeIP: node.DuplicateNodeIP(v),
	}
	if v.Node.Manifest(facts.APIServer) == nil {
		return member
	}
	member.KubeletUsesOwnAPIServer = v.KubeletUsesOwnAPIServer()
	member.Servers = []string{v.Node.LocalAPIServer()}
	if admin := v.Node.Kubeconfig(facts.Admin); admin != nil {
		member.Servers = append(member.Servers, admin.Server.Value)
	}
	member.Shared = slices.Concat(
		flagValues(v, facts.APIServer,
			"service-cluster-ip-range", "service-account-issuer", "encryption-provider-config",
			"authorization-mode", "enable-admission-plugins", "feature-gates",
		),
		flagValues(v, facts.ControllerManager, "cluster-cidr"),
		keyFingerprints(v),
	)
	return member
}

// sameMachine reports whether two targets, such as a name and an address, lead to one machine, which must not be
// reported as a clone of itself. The boot ID alone does not tell: nodes that are containers share their host's.
func sameMachine(a, b *check.Member) bool {
	sameBoot := a.BootID != "" && a.BootID == b.BootID
	sameIdentity := a.Name == b.Name && a.MachineID == b.MachineID
	return sameBoot && sameIdentity && a.SourceAddress == b.SourceAddress
}

// nodeAddress returns the Node's InternalIP if the machine has it, or else its address toward the API server.
func nodeAddress(v *check.View) facts.Address {
	if own := v.OwnNode(); own != nil && v.Node.Network.Value.Has(facts.InternalIP(own)) {
		return v.AddressToward(facts.InternalIP(own))
	}
	if kubeconfig := v.Node.Kubeconfig(facts.KubeletName); kubeconfig != nil {
		return v.AddressToward(check.AddrOf(kubeconfig.Server.Value))
	}
	return facts.Address{}
}

// flagValues returns some flags of a component, with an empty value for each that is not set.
func flagValues(v *check.View, component string, flags ...string) facts.Settings {
	manifest := v.Node.Manifest(component)
	if manifest == nil {
		return nil
	}
	var settings facts.Settings
	for _, flag := range flags {
		value := manifest.Flags.Value(flag)
		// These two are sets. In --authorization-mode, for one, the order matters.
		if flag == "feature-gates" || flag == "enable-admission-plugins" {
			value = sortList(value)
		}
		settings = append(settings, facts.Setting{Name: "--" + flag, Value: value})
	}
	return settings
}

func sortList(list string) string {
	items := strings.Fields(strings.ReplaceAll(list, ",", " "))
	slices.Sort(items)
	return strings.Join(items, ",")
}

// keyFingerprints identifies the cluster's CA and the service account key, if both could be read.
func keyFingerprints(v *check.View) facts.Settings {
	const shownDigits = 16
	if len(v.Node.ClusterCA) == 0 || v.Node.SigningKey == "" {
		return nil
	}
	fingerprint := v.Node.ClusterCA[0].Fingerprint
	return facts.Settings{
		{Name: subjectClusterCA, Value: fingerprint[:min(shownDigits, len(fingerprint))]},
		{Name: subjectServiceAccountKey, Value: v.Node.SigningKey},
	}
}
