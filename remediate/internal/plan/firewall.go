package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/remediate/internal/step"
)

// allow goes through firewalld or ufw if the blocking chain is theirs, since they would drop a bare rule.
func (p *planner) allow(a remedy.Allow) {
	firewall := p.node.Firewall.Value
	// A manager's rules are in the filter table, and in the backend that plain iptables uses.
	isPlain := a.Chain.Program == "" || a.Chain.Program == "ip6tables"
	inIptables := a.Chain.Backend == "iptables" && a.Chain.Table == "filter" && isPlain
	// With IPV6=no, ufw drops all of IPv6 and takes no rule for it.
	ufwHasFamily := a.Chain.Family != "ip6" ||
		slices.ContainsFunc(firewall.Chains, func(chain facts.Chain) bool { return chain.Name == "ufw6-user-input" })
	switch {
	case firewall.Manager == "firewalld" && (a.Chain.Table == "firewalld" || inIptables):
		p.allowInFirewalld(a)
	case firewall.Manager == "ufw" && inIptables && ufwHasFamily:
		p.allowInUfw(a)
	default:
		p.note("These rules are lost at the next boot. Add them to the file that your firewall is loaded from.")
		if a.Chain.Backend == "nft" {
			p.allowInNft(a)
		} else {
			p.allowInIptables(a)
		}
	}
	if a.Port > 0 {
		p.note("The ports are opened to every source. Narrow that if this machine faces the internet.")
	}
}

func portAndProtocol(a remedy.Allow) string { return strconv.Itoa(a.Port) + "/" + a.Protocol }

// allowInFirewalld changes both the running and the permanent configuration, and so needs no reload.
func (p *planner) allowInFirewalld(a remedy.Allow) {
	var zone []string
	rule := "port=" + portAndProtocol(a)
	if a.Zone != "" {
		zone = []string{"--zone=" + a.Zone}
	}
	if a.Port == 0 {
		zone = []string{"--zone=trusted"}
		rule = "source=" + a.Source
	}
	for _, program := range [][]string{{"firewall-cmd"}, {"firewall-cmd", "--permanent"}} {
		command := func(verb string) []string { return slices.Concat(program, zone, []string{verb + rule}) }
		p.add(step.Editing, &step.Command{Do: command("--add-"), Undo: command("--remove-"), Check: command("--query-")})
	}
}

func (p *planner) allowInUfw(a remedy.Allow) {
	if a.Port > 0 {
		p.add(step.Editing, &step.Command{
			Do:    []string{"ufw", "allow", portAndProtocol(a)},
			Undo:  []string{"ufw", "delete", "allow", portAndProtocol(a)},
			Check: ufwHas("allow " + portAndProtocol(a)),
		})
		return
	}
	for _, direction := range []string{"from", "to"} {
		p.add(step.Editing, &step.Command{
			Do:    []string{"ufw", "route", "allow", direction, a.Source},
			Undo:  []string{"ufw", "route", "delete", "allow", direction, a.Source},
			Check: ufwHas("route allow " + direction + " " + a.Source),
		})
	}
}

// ufwHas returns a command that succeeds if ufw has a rule, with or without a comment. ufw has no query of its own.
func ufwHas(rule string) []string {
	return []string{"sh", "-c", `ufw show added | sed 's/ comment .*//' | grep -qxF "ufw $0"`, rule}
}

func (p *planner) allowInNft(a remedy.Allow) {
	matches := []string{a.Protocol + " dport " + strconv.Itoa(a.Port)}
	if a.Port == 0 {
		ip := "ip"
		if strings.Contains(a.Source, ":") {
			ip = "ip6"
		}
		matches = []string{ip + " saddr " + a.Source, ip + " daddr " + a.Source}
	}
	chain := []string{a.Chain.Family, a.Chain.Table, a.Chain.Name}
	for _, match := range matches {
		p.add(step.Editing, &step.NftRule{Chain: chain, Rule: match + " accept"})
	}
}

func (p *planner) allowInIptables(a remedy.Allow) {
	matches := [][]string{{"-p", a.Protocol, "--dport", strconv.Itoa(a.Port)}}
	if a.Port == 0 {
		matches = [][]string{{"-s", a.Source}, {"-d", a.Source}}
	}
	accept := []string{"-m", "comment", "--comment", "kdoctor", "-j", "ACCEPT"}
	program := []string{cmp.Or(a.Chain.Program, "iptables"), "-w"}
	if a.Chain.Table != "filter" {
		program = append(program, "-t", a.Chain.Table)
	}
	for _, match := range matches {
		command := func(verb string) []string {
			return slices.Concat(program, []string{verb, a.Chain.Name}, match, accept)
		}
		p.add(step.Editing, &step.Command{Do: command("-I"), Undo: command("-D"), Check: command("-C")})
	}
}
