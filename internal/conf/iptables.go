package conf

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// IptablesChains parses iptables-save's output for the filter table.
func IptablesChains(data []byte) []facts.Chain {
	var chains []facts.Chain
	index := map[string]int{}
	for _, line := range Lines(data) {
		words := Words(line)
		switch {
		case len(words) < 2:
		case strings.HasPrefix(words[0], ":"):
			chain := facts.Chain{Backend: "iptables", Family: "ip", Table: "filter", Name: words[0][1:]}
			if words[1] != "-" {
				chain.Hook, chain.Policy = strings.ToLower(chain.Name), strings.ToLower(words[1])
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

func iptablesRule(words []string, chains map[string]int) facts.Rule {
	fields := map[string]string{
		"-p": "protocol", "-s": "saddr", "-d": "daddr", "-i": "iifname", "-o": "oifname", "--dport": "dport",
		"--dports": "dport", "--state": "state", "--ctstate": "state", "--dst-type": "daddr-type",
	}
	var rule facts.Rule
	for i := 0; i < len(words); i += 2 {
		negated := words[i] == "!"
		if negated {
			i++
		}
		if i+1 >= len(words) {
			rule.Opaque = true
			break
		}
		switch option, value := words[i], words[i+1]; {
		case option == "-j" || option == "-g":
			if _, isChain := chains[value]; isChain {
				rule.Verdict, rule.Target = map[string]string{"-j": "jump", "-g": "goto"}[option], value
			} else if slices.Contains([]string{"ACCEPT", "DROP", "REJECT", "RETURN"}, value) {
				rule.Verdict = strings.ToLower(value)
			}
			return rule
		case fields[option] != "":
			if fields[option] == "state" || fields[option] == "daddr-type" {
				value = strings.ToLower(value)
			}
			value = strings.NewReplacer(":", "-", "+", "*").Replace(value)
			rule.Matches = append(rule.Matches, facts.Match{Field: fields[option], Values: strings.Split(value, ","), Negated: negated})
		case option == "--mark" && !negated:
			rule.Matches = append(rule.Matches, facts.Match{Field: "mark", Values: []string{value}})
		case option != "-m" && option != "--comment":
			rule.Opaque = true
			for i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") && words[i+1] != "!" {
				i++
			}
			i-- // it has any number of values, or none
		}
	}
	return rule
}
