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

// flow is what a new rule lets through.
type flow struct {
	from, to netip.Prefix
	protocol string
	port     string // the server's
	isReply  bool   // so that is its source port
}

func (f flow) reversed() flow {
	f.from, f.to, f.isReply = f.to, f.from, !f.isReply
	return f
}

func (e *explainer) filterStop(outcome packetpath.Outcome, at place, what string, isReply bool) Hop {
	cause := outcome.Cause
	verb := "drops"
	if outcome.Verdict == packetpath.Rejected {
		verb = "rejects"
	}
	hop := fail(KindFilter, Firewall, "The firewall of %s %s %s", at.name, verb, what)
	hop.Summary += byOwner(cause.Owner)
	if cause.Owner == packetpath.KubeProxy {
		return hop.advise("kube-proxy would undo a change by hand. If its rule is out of date, run: kdoctor check")
	}
	server := outcome.Destination
	if isReply {
		server = outcome.Source
	}
	allowed := flow{
		from:     e.podRange(outcome.Source.Addr()),
		to:       e.podRange(outcome.Destination.Addr()),
		protocol: string(e.Protocol),
		port:     strconv.Itoa(int(server.Port())),
		isReply:  isReply,
	}
	if !allowed.from.IsValid() || !allowed.to.IsValid() || server.Port() == 0 {
		return hop
	}
	switch {
	case cause.Owner == packetpath.Firewalld && !isReply && cause.Base.Hook != "output":
		return hop.advise("To allow it, now and after a reload:").run(allowInFirewalld(cause.Base, allowed, at)...)
	case cause.Owner == packetpath.Ufw && !isReply:
		return hop.advise("To allow just this:").run(at.sudo(allowInUfw(cause.Base, allowed)...))
	}
	flows := []flow{allowed}
	// A chain that forwards sees the answer too.
	if cause.Base.Hook == "forward" && !isReply {
		flows = append(flows, allowed.reversed())
	}
	for _, f := range flows {
		hop = hop.run(at.sudo(allowInChain(cause.Base, f)...))
	}
	return hop.advise("Allow just this. To keep it after a reboot, also add it to the file that the rules come from:")
}

// allowInChain puts the rule at the top of the chain on the hook, since an accept in any other would not help.
func allowInChain(chain facts.Chain, f flow) []string {
	if chain.Backend == "nft" {
		return allowInNft(chain, f)
	}
	program := "iptables"
	if f.to.Addr().Is6() {
		program = "ip6tables"
	}
	words := []string{cmp.Or(chain.Program, program)}
	if chain.Table != "filter" && chain.Table != "" {
		words = append(words, "-t", chain.Table)
	}
	words = append(words, "-I", chain.Name, "-s", short(f.from), "-d", short(f.to), "-p", f.protocol)
	if f.isReply {
		return append(words, "--sport", f.port, "-m", "conntrack", "--ctstate", "ESTABLISHED", "-j", "ACCEPT")
	}
	return append(words, "--dport", f.port, "-j", "ACCEPT")
}

func allowInNft(chain facts.Chain, f flow) []string {
	ip := "ip"
	if f.to.Addr().Is6() {
		ip = "ip6"
	}
	words := []string{"nft", "insert", "rule", chain.Family, chain.Table, chain.Name}
	words = append(words, ip, "saddr", short(f.from), ip, "daddr", short(f.to), f.protocol)
	if f.isReply {
		return append(words, "sport", f.port, "ct", "state", "established", "accept")
	}
	return append(words, "dport", f.port, "accept")
}

func allowInFirewalld(chain facts.Chain, f flow, at place) []string {
	family := "ipv4"
	if f.to.Addr().Is6() {
		family = "ipv6"
	}
	rule := fmt.Sprintf("rule family=%s source address=%s port port=%s protocol=%s accept",
		family, short(f.from), f.port, f.protocol)
	change := []string{"--add-rich-rule=" + rule}
	if chain.Hook == "forward" { // a zone's rules are only for the machine itself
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
