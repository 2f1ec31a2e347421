package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// maxNewRules bounds the search for the rules that open a path.
const maxNewRules = 4

// flow is what a new rule lets through.
type flow struct {
	from, to netip.Prefix
	protocol string
	port     string // the server's
	isReply  bool   // so that is its source port
}

func (e *explainer) filterStop(through walk, what string) Hop {
	outcome := through.path().Outcome()
	verb := "drops"
	if outcome.Verdict == packetpath.Rejected {
		verb = "rejects"
	}
	owner := outcome.Cause.Owner
	hop := fail(KindFilter, Firewall, "The firewall of %s %s %s%s", through.name, verb, what, byOwner(owner))
	if owner == packetpath.KubeProxy {
		return hop.advise("kube-proxy would undo a change by hand. If its rule is out of date, run: kdoctor check")
	}
	if owner == packetpath.CNIPlugin {
		return hop.advise("A rule by hand would bypass its policies. " +
			"Check that its agent runs on this node, and its own kinds of policies.")
	}
	hop = hop.run(e.opening(through)...)
	switch {
	case len(hop.Commands) == 0:
		return hop
	case owner == packetpath.Firewalld && outcome.Cause.Base.Hook == "forward":
		return hop.advise("If the connection is wanted, trust those pods. That also opens every port of the node to them:")
	case owner == packetpath.Firewalld || owner == packetpath.Ufw:
		return hop.advise("If the connection is wanted, allow it:")
	}
	return hop.advise("If the connection is wanted, allow it. To outlast a reboot, the rule must also be saved:")
}

// opening returns the commands that let the connection through. It adds each rule to the model and walks
// again, since another table may drop the packet too, or the same one its answer.
func (e *explainer) opening(through walk) []string {
	var commands []string
	for range maxNewRules {
		path := through.path()
		outcome := path.Outcome()
		if !outcome.Stopped() || outcome.Cause.Kind != packetpath.HopFilter {
			break
		}
		cause := outcome.Cause
		allowed, known := e.flowOf(outcome, through.packet.Protocol, stopsReply(path))
		ofTheCluster := []packetpath.Owner{packetpath.KubeProxy, packetpath.NetworkPolicy, packetpath.CNIPlugin}
		if !known || slices.Contains(ofTheCluster, cause.Owner) {
			break
		}
		switch {
		case cause.Owner == packetpath.Firewalld && !allowed.isReply && cause.Base.Hook != "output":
			commands = append(commands, allowInFirewalld(cause, allowed, through.place)...)
		case cause.Owner == packetpath.Ufw && !allowed.isReply:
			commands = append(commands, through.sudo(allowInUfw(cause.Base, allowed)...))
		default:
			commands = append(commands, through.sudo(allowInChain(cause, allowed)...))
		}
		through.firewall.Value.Chains = withAccept(through.firewall.Value.Chains, cause, allowed)
	}
	return slices.Compact(commands)
}

func (e *explainer) flowOf(stopped packetpath.Outcome, protocol string, isReply bool) (allowed flow, known bool) {
	server := stopped.Destination
	if isReply {
		server = stopped.Source
	}
	allowed = flow{
		from:     e.podRange(stopped.Source.Addr()),
		to:       e.podRange(stopped.Destination.Addr()),
		protocol: protocol,
		port:     strconv.Itoa(int(server.Port())),
		isReply:  isReply,
	}
	return allowed, allowed.from.IsValid() && allowed.to.IsValid() && server.Port() != 0
}

// withAccept returns a copy of the chains, with a rule that accepts a flow just before the cause of its drop.
func withAccept(chains []facts.Chain, cause *packetpath.Hop, f flow) []facts.Chain {
	port := "dport"
	if f.isReply {
		port = "sport"
	}
	rule := facts.Rule{Verdict: "accept", Matches: []facts.Match{
		{Field: "saddr", Values: []string{f.from.String()}},
		{Field: "daddr", Values: []string{f.to.String()}},
		{Field: port, Values: []string{f.port}},
	}}
	chains = slices.Clone(chains)
	for i := range chains {
		chain := &chains[i]
		if chain.Family != cause.Chain.Family || packetpath.ChainName(*chain) != packetpath.ChainName(cause.Chain) {
			continue
		}
		at := cause.Number - 1
		if cause.Number == 0 {
			at = len(chain.Rules)
		}
		chain.Rules = slices.Concat(chain.Rules[:at], []facts.Rule{rule}, chain.Rules[at:])
	}
	return chains
}

// allowInChain puts the rule just before the cause. At the top, it would also bypass the NetworkPolicies.
func allowInChain(cause *packetpath.Hop, f flow) []string {
	chain := cause.Chain
	if chain.Backend == "nft" {
		return allowInNft(cause, f)
	}
	program := "iptables"
	if f.to.Addr().Is6() {
		program = "ip6tables"
	}
	words := []string{cmp.Or(chain.Program, program)}
	if chain.Table != "filter" && chain.Table != "" {
		words = append(words, "-t", chain.Table)
	}
	if cause.Number == 0 {
		words = append(words, "-A", chain.Name)
	} else {
		words = append(words, "-I", chain.Name, strconv.Itoa(cause.Number))
	}
	words = append(words, "-s", short(f.from), "-d", short(f.to), "-p", f.protocol)
	if f.isReply {
		return append(words, "--sport", f.port, "-m", "conntrack", "--ctstate", "ESTABLISHED", "-j", "ACCEPT")
	}
	return append(words, "--dport", f.port, "-j", "ACCEPT")
}

func allowInNft(cause *packetpath.Hop, f flow) []string {
	ip := "ip"
	if f.to.Addr().Is6() {
		ip = "ip6"
	}
	chain := cause.Chain
	words := []string{"nft", "insert", "rule", chain.Family, chain.Table, chain.Name, "handle", strconv.Itoa(cause.Handle)}
	if cause.Number == 0 {
		words = []string{"nft", "add", "rule", chain.Family, chain.Table, chain.Name}
	}
	words = append(words, ip, "saddr", short(f.from), ip, "daddr", short(f.to), f.protocol)
	if f.isReply {
		return append(words, "sport", f.port, "ct", "state", "established", "accept")
	}
	return append(words, "dport", f.port, "accept")
}

func allowInFirewalld(cause *packetpath.Hop, f flow, at place) []string {
	family := "ipv4"
	if f.to.Addr().Is6() {
		family = "ipv6"
	}
	rule := fmt.Sprintf("rule family=%s source address=%s port port=%s protocol=%s accept",
		family, short(f.from), f.port, f.protocol)
	change := []string{"--add-rich-rule=" + rule}
	if cause.Zone != "" {
		change = append([]string{"--zone=" + cause.Zone}, change...)
	}
	if cause.Base.Hook == "forward" { // a zone's rules are only for the machine itself
		change = []string{"--zone=trusted", "--add-source=" + f.from.String()}
	}
	return []string{
		at.sudo(slices.Concat([]string{"firewall-cmd"}, change)...),
		at.sudo(slices.Concat([]string{"firewall-cmd", "--permanent"}, change)...),
	}
}

func allowInUfw(chain facts.Chain, f flow) []string {
	words := []string{"ufw", "prepend", "allow"}
	switch chain.Hook {
	case "forward":
		words = []string{"ufw", "route", "prepend", "allow"}
	case "output":
		words = append(words, "out")
	}
	return append(words, "from", short(f.from), "to", short(f.to), "port", f.port, "proto", f.protocol)
}

// short writes one address without its length.
func short(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}
