package network

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const managerID checkid.ID = "network.manager"

// defaultBridge is the one that the bridge plugin makes. A bridge of another name may be the machine's own.
const defaultBridge = "cni0"

// Manager finds links of the pod network that NetworkManager configures.
func Manager() check.Check {
	return check.Check{
		ID:    managerID,
		Title: "NetworkManager leaves the CNI plugin's links alone",
		Description: `NetworkManager may apply a connection to a link such as cni0, flannel.1 or a pod's veth. It then
			removes the addresses and routes that it did not make, and pods become unreachable.`,
		Method: `nmcli device. A link that is "unmanaged" or "connected (externally)" is fine. The check fails if a
			link has lost its routes, and packets of pods are lost.`,
		ManualFix: `List the links as unmanaged-devices in a file in /etc/NetworkManager/conf.d, and reboot the node.`,
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.Daemons | input.Network | input.Runtime | input.CNI | input.Cluster | input.Services | input.DataPath,
		PassNeeds: input.Addresses,
		Breaks:    []capability.Kind{capability.PodNetwork},
		Run:       checkManager,
	}
}

func checkManager(v *check.View) []finding.Finding {
	managed := v.Node.Daemons.ManagedLinks
	switch {
	case managed.State == facts.NotCollected || managed.State == facts.Absent:
		return check.Single(check.Skip("", "NetworkManager is not known to run"))
	case !managed.OK():
		return check.Single(check.UnknownFile(facts.NetworkManager, managed.Outcome))
	}
	taken := check.Filter(managed.Value, func(link facts.ManagedLink) bool { return isTaken(v, link) })
	if len(taken) == 0 {
		return check.Single(check.Pass("", "NetworkManager configures none of the CNI plugin's links"))
	}

	var names, patterns []string
	f := check.Warn(facts.NetworkManager, "")
	for _, link := range taken {
		names = append(names, link.Name)
		patterns = append(patterns, "interface-name:"+linkPattern(link.Name))
		f = f.Evidencef(link.Name, "has NetworkManager's connection %q", link.Connection)
		if isCutOff(v, link.Name) && podsAreUnreachable(v) {
			f = f.Evidencef(link.Name, "has no route to pods")
			f.Status = finding.Fail
		}
	}
	f.Summary = "NetworkManager has taken over " + check.JoinNames(names) + " from the CNI plugin"
	return check.Single(f.Advise("Put unmanaged-devices+=%s below [keyfile] in a file in /etc/NetworkManager/conf.d. "+
		"Then reboot this node, so that the CNI plugin makes its links again.", strings.Join(check.Distinct(patterns), ";")))
}

func isTaken(v *check.View, link facts.ManagedLink) bool {
	isPort := strings.HasPrefix(link.Name, "veth") && v.PodNetwork().Bridged && isCutOff(v, link.Name) && link.Connecting
	if link.Name != defaultBridge && cni.OfLink(link.Name).Name == "" && !isPort {
		return false
	}
	// Before 1.26, a link that is only watched looks like this too.
	mayOnlyWatch := !link.Connecting && link.Connection == link.Name
	return !mayOnlyWatch || (isCutOff(v, link.Name) && podsAreUnreachable(v))
}

// isCutOff reports whether a link is neither on a bridge nor on the way to any address.
func isCutOff(v *check.View, name string) bool {
	network := v.Node.Network.Value
	isPort := slices.ContainsFunc(network.Routing.Value.Links, func(link facts.Link) bool {
		return link.Name == name && link.Master != ""
	})
	return !isPort && !slices.ContainsFunc(network.Routes, func(route facts.Route) bool { return route.Interface == name })
}

func podsAreUnreachable(v *check.View) bool {
	return v.Cluster.DNSQuery.Failed() || slices.ContainsFunc(v.DataPath.Paths, facts.PodPath.Broken)
}

// linkPattern also covers the links that later pods will get.
func linkPattern(name string) string {
	for _, prefix := range append([]string{"veth"}, cni.OfLink(name).Links...) {
		if strings.HasPrefix(name, prefix) {
			return prefix + "*"
		}
	}
	return name
}
