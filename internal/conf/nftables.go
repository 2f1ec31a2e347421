package conf

import (
	"encoding/json"
	"fmt"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

type object = map[string]any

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
				Expr  []object
			}
		}
	}
	if json.Unmarshal(data, &listing) != nil {
		return nil
	}
	var chains []facts.Chain
	index, sets := map[string]int{}, map[string][]any{}
	for _, item := range listing.Nftables {
		switch {
		case item.Set != nil:
			sets["@"+item.Set.Name] = item.Set.Elem
		case item.Chain != nil && (item.Chain.Type == "" || item.Chain.Type == "filter"):
			c := item.Chain
			index[c.Name] = len(chains)
			chains = append(chains, facts.Chain{Backend: "nft", Family: c.Family, Table: c.Table, Name: c.Name, Hook: c.Hook, Policy: c.Policy})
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
func nftRules(statements []object, sets map[string][]any) []facts.Rule {
	var rule facts.Rule
	for _, statement := range statements {
		for kind, body := range statement {
			details, _ := body.(object)
			switch kind {
			case "match":
				addNftMatch(&rule, details["left"], details["op"], details["right"], sets)
			case "vmap":
				return nftVerdictMap(rule, details, sets)
			case "accept", "drop", "reject", "return", "jump", "goto":
				rule.Verdict = kind
				rule.Target, _ = details["target"].(string)
			case "counter", "log":
			default:
				rule.Opaque = true
			}
		}
	}
	return []facts.Rule{described(rule)}
}

func nftVerdictMap(base facts.Rule, vmap object, sets map[string][]any) []facts.Rule {
	data, _ := vmap["data"].(object)
	entries, listed := data["set"].([]any)
	if !listed {
		return []facts.Rule{{Text: "a verdict map", Opaque: true, Verdict: "accept"}}
	}
	var rules []facts.Rule
	for _, entry := range entries {
		if pair, ok := entry.([]any); ok && len(pair) == 2 {
			verdict, _ := pair[1].(object)
			delete(verdict, "vmap") // a verdict is never another map
			rule := nftRules([]object{verdict}, sets)[0]
			rule.Matches, rule.Opaque = append(rule.Matches, base.Matches...), base.Opaque
			addNftMatch(&rule, vmap["key"], "==", pair[0], sets)
			rules = append(rules, described(rule))
		}
	}
	return rules
}

func addNftMatch(rule *facts.Rule, left, op, right any, sets map[string][]any) {
	var name string
	source, _ := left.(object)
	for kind, body := range source {
		details, _ := body.(object)
		if name = fmt.Sprint(kind, " ", details["key"]); kind == "payload" {
			name = fmt.Sprint(details["protocol"], " ", details["field"])
		}
	}
	protocol, _, _ := strings.Cut(name, " ")
	switch protocol {
	case "tcp", "udp", "icmp", "icmpv6", "sctp":
		rule.Matches = append(rule.Matches, facts.Match{Field: "protocol", Values: []string{protocol}})
	case "ip6":
		rule.Matches = append(rule.Matches, facts.Match{Field: "family", Values: []string{"ipv6"}})
	}
	field := map[string]string{
		"tcp dport": "dport", "udp dport": "dport", "th dport": "dport", "ip saddr": "saddr", "ip daddr": "daddr",
		"ip protocol": "protocol", "meta l4proto": "protocol", "meta nfproto": "family", "meta iifname": "iifname",
		"meta iif": "iifname", "meta oifname": "oifname", "meta oif": "oifname", "ct state": "state", "ct status": "status",
	}[name]
	if field == "" || op != "==" && op != "!=" && op != "in" {
		rule.Opaque = true
		return
	}
	rule.Matches = append(rule.Matches, facts.Match{Field: field, Values: nftValues(right, sets), Negated: op == "!="})
}

func nftValues(value any, sets map[string][]any) []string {
	switch value := value.(type) {
	case []any:
		var values []string
		for _, item := range value {
			values = append(values, nftValues(item, nil)...)
		}
		return values
	case object:
		if prefix, ok := value["prefix"].(object); ok {
			return []string{fmt.Sprint(prefix["addr"], "/", prefix["len"])}
		}
		if elem, ok := value["elem"].(object); ok {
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

func described(rule facts.Rule) facts.Rule {
	var words []string
	for _, match := range rule.Matches {
		if words = append(words, match.Field); match.Negated {
			words = append(words, "!=")
		}
		words = append(words, strings.Join(match.Values, ","))
	}
	rule.Text = redact.Line(strings.Join(append(words, rule.Verdict, rule.Target), " "))
	return rule
}
