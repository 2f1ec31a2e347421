// Package cni holds what kdoctor knows about each CNI plugin. No other package goes by a plugin's name for that.
package cni

import (
	"slices"
	"strings"
)

// Plugin is a row of the table. The zero value stands for a plugin that kdoctor does not know.
type Plugin struct {
	// Name is part of the names of its DaemonSet and of its binaries.
	Name string
	// Uses names the plugins that it is put together from. Its configuration calls the first.
	Uses []string
	// NetworkName and FileName identify the configuration of a plugin that calls only the reference plugins.
	NetworkName, FileName string
	// AgentLabel selects its agent's pods, if these have to be recreated when their node's address changes.
	AgentLabel string

	// Operator is the name, and the namespace, of the Deployment that may create its DaemonSet.
	Operator string
	// OperatorStatus is the command that shows what that operator waits for.
	OperatorStatus string
	// TokenRefused is in a sandbox's error, in lower case, if the API server refuses the token that the agent left.
	TokenRefused string

	Bridged bool // pods are attached to a Linux bridge
	Routed  bool // pods are not attached to one
	Meta    bool // it gives no pod an address, and only calls other plugins

	Links        []string // how the names of its interfaces start
	Chains       []string // how the names of its firewall chains and tables start, in lower case
	PolicyChains []string // the same, for those that hold NetworkPolicies
	Ports        []Port
	// InputChain is its chain at the top of INPUT. It may keep all but the known nodes from the tunnel's port.
	InputChain string
	InputMark  InputMark
	// PoolSets are the ipsets, or sets of nftables, in which its agent keeps the CIDRs of its own address pools.
	PoolSets []string
	// PoolList is the command that shows those pools.
	PoolList string
	// EBPFLink is an interface that shows that its eBPF programs may take packets past netfilter.
	EBPFLink string
	// EBPFModeLink is the same for a plugin that has such programs only in a mode of its own.
	EBPFModeLink string
	// PodLinks is how the names start of the interfaces that each lead to one pod, if there is no bridge.
	PodLinks string

	// InstallPage and CIDRSetting are known for the plugins that are suggested to a cluster without one.
	InstallPage, CIDRSetting string

	ConfigMap string // holds flannel's net-conf.json
	// AddressAnnotation is where a Node shows the address at which the other nodes' agents reach it.
	AddressAnnotation string
	// AddressSetting says in words how to choose that address.
	AddressSetting string
	// AddressTaken is in the log, in lower case, of an agent that exits because another Node has that address.
	AddressTaken string
	// PeerDown is in the error, in lower case, of the readiness probe of an agent that has no session with another.
	PeerDown string

	NeedsPodCIDR     bool // its agent exits on a Node without spec.podCIDR
	NeedsBrNetfilter bool // its agent may exit without the module, even if it has no bridge
	LoadsBrNetfilter bool // its agent loads the module
	SetsForwarding   bool // its agent turns IPv4 forwarding on whenever it starts
	NeedsPortmap     bool // hostPorts work only through the plugin portmap
	EnforcesPolicies bool
	MayReplaceProxy  bool // it can be set to do kube-proxy's job
}

// Port is one on which the agents of different nodes reach each other, in some mode of a plugin.
type Port struct {
	Number   int
	Protocol string // "tcp" or "udp"
	Purpose  string // for messages

	// A port is in use if the node has the interface Link, or if Program listens on it. With neither, it always is.
	Link, Program string
	// Backend is the Backend.Type in flannel's net-conf.json that uses it.
	Backend string
	// EitherEnd is set for a session that either node may open, so that one closed end may do no harm.
	EitherEnd bool
}

// InputMark is the packet mark for which a plugin's InputChain accepts a packet.
type InputMark struct {
	Bits uint32
	// SetBy is how the names start of the chains that give it to a packet from another machine, if any do.
	SetBy string
}

// Named returns the row of that name.
func Named(name string) Plugin {
	return first(func(plugin Plugin) bool { return plugin.Name == name })
}

// Of returns the plugin that a DaemonSet, a pod or a binary belongs to, by its name.
func Of(name string) Plugin {
	if slices.ContainsFunc(companions(), func(word string) bool { return strings.Contains(name, word) }) {
		return Plugin{}
	}
	return first(func(plugin Plugin) bool { return strings.Contains(name, plugin.Name) })
}

// OfLink returns the plugin that makes an interface of that name.
func OfLink(name string) Plugin {
	return first(func(plugin Plugin) bool { return startsWithAny(name, plugin.Links) })
}

// OfChain returns the plugin that makes a firewall chain or table of that name, which is in lower case.
func OfChain(name string) Plugin {
	return first(func(plugin Plugin) bool { return startsWithAny(name, plugin.Chains) })
}

// IsPolicyChain reports whether a plugin keeps NetworkPolicies in a chain or table of that name, in lower case.
func IsPolicyChain(name string) bool {
	return slices.ContainsFunc(All(), func(plugin Plugin) bool { return startsWithAny(name, plugin.PolicyChains) })
}

// IsInputChain reports whether a chain of that name is a plugin's InputChain.
func IsInputChain(name string) bool {
	return name != "" && slices.ContainsFunc(All(), func(plugin Plugin) bool { return plugin.InputChain == name })
}

// AddressAnnotations lists the AddressAnnotation of each plugin that has one.
func AddressAnnotations() []string {
	var keys []string
	for _, plugin := range All() {
		if plugin.AddressAnnotation != "" {
			keys = append(keys, plugin.AddressAnnotation)
		}
	}
	return keys
}

// Includes reports whether a plugin is the one of that name, or is put together from it.
func (p Plugin) Includes(name string) bool {
	return p.Name == name || slices.Contains(p.Uses, name)
}

func first(wanted func(Plugin) bool) Plugin {
	for _, plugin := range All() {
		if wanted(plugin) {
			return plugin
		}
	}
	return Plugin{}
}

func startsWithAny(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
