// Package netfilter parses the output of iptables-save and nft --json into chains of rules.
package netfilter

import (
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// IptablesChains parses iptables-save's output for the filter table.
func IptablesChains(data []byte) []facts.Chain {
	var chains []facts.Chain
	index := map[string]int{}
	for _, line := range conf.Lines(data) {
		words := conf.Words(line)
		if len(words) < 2 {
			continue
		}
		switch {
		case strings.HasPrefix(words[0], ":"):
			chain := facts.Chain{Backend: "iptables", Family: "ip", Table: "filter", Name: words[0][1:]}
			if words[1] != "-" { // only a built-in chain has a policy
				chain.Hook = strings.ToLower(chain.Name)
				chain.Policy = strings.ToLower(words[1])
			}
			index[chain.Name] = len(chains)
			chains = append(chains, chain)
		case words[0] == "-A":
			// kube-proxy adds a rejection for each Service without endpoints.
			if i, ok := index[words[1]]; ok && !strings.HasSuffix(words[1], "-SERVICES") {
				rule := iptablesRule(words[2:], index)
				rule.Text = redact.Line(line)
				chains[i].Rules = append(chains[i].Rules, rule)
			}
		}
	}
	return chains
}

// iptablesRule parses the options of one rule. An option that it does not know makes the rule opaque.
func iptablesRule(words []string, chains map[string]int) facts.Rule {
	var rule facts.Rule
	for len(words) > 0 {
		negated := words[0] == "!"
		if negated {
			words = words[1:]
		}
		if len(words) < 2 {
			rule.Opaque = true
			break
		}
		option, value, rest := words[0], words[1], words[2:]
		if option == "-j" || option == "-g" {
			rule.Verdict, rule.Target = iptablesVerdict(option, value, chains)
			break // what follows are the target's own options
		}
		if match, known := iptablesMatch(option, value, negated); known {
			rule.Matches = append(rule.Matches, match)
		} else if option != "-m" && option != "--comment" {
			rule.Opaque = true
			rest = skipIptablesValues(words[1:])
		}
		words = rest
	}
	return rule
}

// iptablesVerdict reads the target of -j or -g. A target such as LOG gives no verdict.
func iptablesVerdict(option, target string, chains map[string]int) (verdict, chain string) {
	_, isChain := chains[target]
	switch {
	case isChain && option == "-g":
		return "goto", target
	case isChain:
		return "jump", target
	case slices.Contains([]string{"ACCEPT", "DROP", "REJECT", "RETURN"}, target):
		return strings.ToLower(target), ""
	}
	return "", ""
}

// iptablesMatch translates an option into the notation of nftables.
func iptablesMatch(option, value string, negated bool) (match facts.Match, known bool) {
	if option == "--mark" && !negated {
		return facts.Match{Field: "mark", Values: []string{value}}, true
	}
	fields := map[string]string{
		"-p":         "protocol",
		"-s":         "saddr",
		"-d":         "daddr",
		"-i":         "iifname",
		"-o":         "oifname",
		"--dport":    "dport",
		"--dports":   "dport",
		"--state":    "state",
		"--ctstate":  "state",
		"--dst-type": "daddr-type",
	}
	field, known := fields[option]
	if !known {
		return facts.Match{}, false
	}
	if field == "state" || field == "daddr-type" {
		value = strings.ToLower(value)
	}
	value = strings.NewReplacer(":", "-", "+", "*").Replace(value) // port ranges and interface wildcards
	return facts.Match{Field: field, Values: strings.Split(value, ","), Negated: negated}, true
}

// skipIptablesValues skips the values of an unknown option, which may have any number, or none.
func skipIptablesValues(words []string) []string {
	for len(words) > 0 && !strings.HasPrefix(words[0], "-") && words[0] != "!" {
		words = words[1:]
	}
	return words
}
