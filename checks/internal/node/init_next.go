package node

import (
	"net/netip"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/redact"
)

const initNextID checkid.ID = "init.next"

// InitNext gives the command that makes a prepared machine a node.
func InitNext() check.Check {
	return check.Check{
		ID:    initNextID,
		Title: "A pod CIDR and a service CIDR are free",
		Description: `Most CNI plugins need kubeadm init to be given a pod CIDR. If that or the service CIDR overlaps a network of
			the machine, pods cannot reach that network. When nothing fails, the report ends with the command to run.`,
		Method:    `Takes the first of some common ranges that overlaps no address and no route of this machine.`,
		ManualFix: `Choose private ranges that none of your networks uses, for --pod-network-cidr and --service-cidr.`,
		Needs:     check.NeedsLive | check.NeedsUninitialized,
		Reads:     input.Network | input.Versions | input.Join,
		PassNeeds: input.Addresses,
		Run:       checkNextStep,
	}
}

func checkNextStep(v *check.View) []finding.Finding {
	config := v.Intent.Config
	switch {
	case v.Node.Stage == facts.StageNotANode || v.Node.Kubeadm.Version == "":
		return check.Single(check.Skip("", "kubeadm is not installed"))
	case config != nil && config.Joins:
		return check.Single(check.Skip("", "The cluster has its CIDRs").
			AsNextStep("Join the cluster: kubeadm join --config %s", redact.Quote(config.Path)))
	case v.Intent.Join != nil:
		return check.Single(check.Skip("", "The cluster has its CIDRs").
			AsNextStep("Run the kubeadm join command that you were given."))
	case config != nil:
		return check.Single(check.Skip("", "The configuration chooses the CIDRs").
			AsNextStep("Create the cluster: kubeadm init --config %s", redact.Quote(config.Path)))
	case !slices.ContainsFunc(v.HostAddresses(), func(address facts.Address) bool { return address.Prefix.Addr().Is4() }):
		return check.Single(check.Skip("", "This machine has no IPv4 address, so kubeadm needs a configuration file"))
	}

	const defaultServices = "10.96.0.0/12"
	pods := firstFree(v, "10.244.0.0/16", "10.42.0.0/16", "172.28.0.0/16", "100.80.0.0/16", "192.168.0.0/16")
	services := firstFree(v, defaultServices, "10.43.0.0/16", "172.29.0.0/16", "100.81.0.0/16")
	if pods == "" || services == "" {
		return check.Single(check.Skip("", "This machine has routes to all the common ranges").
			AsNextStep("Choose a pod CIDR and a service CIDR that none of your networks uses, and give them to kubeadm init."))
	}
	// Without a version, kubeadm would take the latest, and with it other images than were checked.
	command := "kubeadm init --kubernetes-version " + v.Node.Kubeadm.Version + " --pod-network-cidr " + pods
	if services != defaultServices {
		command += " --service-cidr " + services
	}
	return check.Single(check.Pass("", "The pod CIDR %s and the service CIDR %s overlap no network of this machine", pods, services).
		AsNextStep("To create a cluster here, run `%s`. To join one, run `kubeadm token create --print-join-command` on its control plane.",
			command))
}

// firstFree returns "" if all are taken. A VPN may split the default route into halves, which claim nothing.
func firstFree(v *check.View, candidates ...string) string {
	const widestNetwork = 8
	var taken []netip.Prefix
	for _, address := range v.Node.Network.Value.Addresses {
		taken = append(taken, address.Prefix)
	}
	for _, route := range v.Node.Network.Value.Routes {
		if route.Destination.Bits() >= widestNetwork {
			taken = append(taken, route.Destination)
		}
	}
	for _, candidate := range candidates {
		if !slices.ContainsFunc(taken, netip.MustParsePrefix(candidate).Overlaps) {
			return candidate
		}
	}
	return ""
}
