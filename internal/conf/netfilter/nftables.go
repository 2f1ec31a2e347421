package netfilter

import (
	"encoding/json"
	"fmt"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// nftObject is a JSON object in nft's output.
type nftObject = map[string]any

// NftChains parses `nft --json list table`.
func NftChains(data []byte) []facts.Chain {
	var listing struct {
		Nftables []struct {
			Chain *struct{ Family, Table, Name, Type, Hook, Policy string }
			Set   *struct {
				Name string
				Elem []any
			}
			Rule *struct {
				Chain string
				Expr  []nftObject
			}
		}
	}
	if json.Unmarshal(data, &listing) != nil {
		return nil
	}
	var chains []facts.Chain
	index := map[string]int{}
	sets := map[string][]any{}
	for _, item := range listing.Nftables {
		switch {
		case item.Set != nil:
			sets["@"+item.Set.Name] = item.Set.Elem
		case item.Chain != nil && (item.Chain.Type == "" || item.Chain.Type == "filter"):
			c := item.Chain
			index[c.Name] = len(chains)
			chains = append(chains, facts.Chain{
				Backend: "nft",
				Family:  c.Family,
				Table:   c.Table,
				Name:    c.Name,
				Hook:    c.Hook,
				Policy:  c.Policy,
			})
		}
	}
	for _, item := range listing.Nftables {
		if item.Rule == nil {
			continue
		}
		if i, ok := index[item.Rule.Chain]; ok {
			chains[i].Rules = append(chains[i].Rules, nftRules(item.Rule.Expr, sets)...)
		}
	}
	return chains
}

// nftRules returns one rule, or one for each entry of a verdict map.
func nftRules(statements []nftObject, sets map[string][]any) []facts.Rule {
	var rule facts.Rule
	for _, statement := range statements {
		for kind, body := range statement {
			details, _ := body.(nftObject)
			switch kind {
			case "match":
				addNftMatch(&rule, details["left"], details["op"], details["right"], sets)
			case "vmap":
				return nftVerdictMap(rule, details, sets)
			case "accept", "drop", "reject", "return", "jump", "goto":
				rule.Verdict = kind
				rule.Target, _ = details["target"].(string)
			case "counter", "log": // these neither match nor decide
			default:
				rule.Opaque = true
			}
		}
	}
	return []facts.Rule{withRuleText(rule)}
}

// nftVerdictMap turns each entry of a verdict map into a rule, which also has the matches of base.
func nftVerdictMap(base facts.Rule, vmap nftObject, sets map[string][]any) []facts.Rule {
	data, _ := vmap["data"].(nftObject)
	entries, listed := data["set"].([]any)
	if !listed { // the entries are unknown, so the map may accept any packet
		return []facts.Rule{{Text: "a verdict map", Opaque: true, Verdict: "accept"}}
	}
	var rules []facts.Rule
	for _, entry := range entries {
		pair, _ := entry.([]any)
		if len(pair) != 2 {
			continue
		}
		verdict, _ := pair[1].(nftObject)
		delete(verdict, "vmap") // a verdict is never another map
		rule := nftRules([]nftObject{verdict}, sets)[0]
		rule.Matches = append(rule.Matches, base.Matches...)
		rule.Opaque = base.Opaque
		addNftMatch(&rule, vmap["key"], "==", pair[0], sets)
		rules = append(rules, withRuleText(rule))
	}
	return rules
}

// addNftMatch adds a comparison to a rule. One that it does not know makes the rule opaque.
func addNftMatch(rule *facts.Rule, left, op, right any, sets map[string][]any) {
	name := nftExpressionName(left)

	// Matching a header's field implies matching its protocol.
	protocol, _, _ := strings.Cut(name, " ")
	switch protocol {
	case "tcp", "udp", "icmp", "icmpv6", "sctp":
		rule.Matches = append(rule.Matches, facts.Match{Field: "protocol", Values: []string{protocol}})
	case "ip6":
		rule.Matches = append(rule.Matches, facts.Match{Field: "family", Values: []string{"ipv6"}})
	}

	fields := map[string]string{
		"tcp dport":    "dport",
		"udp dport":    "dport",
		"th dport":     "dport",
		"ip saddr":     "saddr",
		"ip daddr":     "daddr",
		"ip protocol":  "protocol",
		"meta l4proto": "protocol",
		"meta nfproto": "family",
		"meta iifname": "iifname",
		"meta iif":     "iifname",
		"meta oifname": "oifname",
		"meta oif":     "oifname",
		"ct state":     "state",
		"ct status":    "status",
	}
	field, knownField := fields[name]
	knownOperator := op == "==" || op == "!=" || op == "in"
	if !knownField || !knownOperator {
		rule.Opaque = true
		return
	}
	rule.Matches = append(rule.Matches, facts.Match{Field: field, Values: nftValues(right, sets), Negated: op == "!="})
}

// nftExpressionName returns the left side of a comparison as nft prints it, such as "tcp dport".
func nftExpressionName(left any) (name string) {
	expression, _ := left.(nftObject)
	for kind, body := range expression { // it has one key
		details, _ := body.(nftObject)
		if kind == "payload" {
			name = fmt.Sprint(details["protocol"], " ", details["field"])
		} else {
			name = fmt.Sprint(kind, " ", details["key"])
		}
	}
	return name
}

// nftValues lists the right side of a comparison. A named set is looked up only at the top, so
// that a set which names itself cannot cause a loop.
func nftValues(value any, sets map[string][]any) []string {
	switch value := value.(type) {
	case []any:
		var values []string
		for _, item := range value {
			values = append(values, nftValues(item, nil)...)
		}
		return values
	case nftObject:
		if prefix, ok := value["prefix"].(nftObject); ok {
			return []string{fmt.Sprint(prefix["addr"], "/", prefix["len"])}
		}
		if elem, ok := value["elem"].(nftObject); ok {
			return nftValues(elem["val"], nil)
		}
		if bounds, ok := value["range"]; ok {
			return []string{strings.Join(nftValues(bounds, nil), "-")}
		}
		return nftValues(value["set"], nil)
	case string:
		if elements, ok := sets[value]; ok {
			return nftValues(elements, nil)
		}
	}
	return []string{fmt.Sprint(value)}
}

// withRuleText gives a rule a text to quote in findings, which nft's JSON lacks.
func withRuleText(rule facts.Rule) facts.Rule {
	var words []string
	for _, match := range rule.Matches {
		words = append(words, match.Field)
		if match.Negated {
			words = append(words, "!=")
		}
		words = append(words, strings.Join(match.Values, ","))
	}
	words = append(words, rule.Verdict, rule.Target)
	rule.Text = redact.Line(strings.Join(words, " "))
	return rule
}
