package netfilter

import (
	"encoding/json"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// nftObject is a JSON object in nft's output.
type nftObject = map[string]any

type nftSet struct {
	Family, Table, Name string
	Elem                []any
}

type nftChain struct {
	Family, Table, Name, Type, Hook, Policy string
	Prio                                    int
}

type nftRule struct {
	Chain, Comment string
	Handle         int
	Expr           []nftObject
}

// NftTable parses `nft --json list table`.
func NftTable(data []byte) (chains []facts.Chain, sets []facts.Set, err error) {
	var listing struct {
		Nftables []struct {
			Chain    *nftChain
			Set, Map *nftSet
			Rule     *nftRule
		}
	}
	if err := json.Unmarshal(data, &listing); err != nil {
		return nil, nil, err
	}
	index := map[string]int{}
	for _, item := range listing.Nftables {
		switch {
		case item.Set != nil:
			sets = append(sets, item.Set.parse(false))
		case item.Map != nil:
			sets = append(sets, item.Map.parse(true))
		case item.Chain != nil:
			index[item.Chain.Name] = len(chains)
			chains = append(chains, item.Chain.parse())
		}
	}
	written := map[string]bool{}
	for _, item := range listing.Nftables {
		if item.Rule == nil {
			continue
		}
		if i, ok := index[item.Rule.Chain]; ok {
			chains[i].Rules = append(chains[i].Rules, item.Rule.parse(written))
		}
	}
	for i := range sets {
		if written[sets[i].Name] { // its elements come and go, and are the addresses of strangers
			sets[i].Elements = nil
			sets[i].Opaque = true
		}
	}
	return chains, sets, nil
}

func (s nftSet) parse(isMap bool) facts.Set {
	elements, known := nftElements(s.Elem, isMap)
	return facts.Set{Family: s.Family, Table: s.Table, Name: s.Name, Elements: elements, Opaque: !known}
}

func (c nftChain) parse() facts.Chain {
	chain := facts.Chain{
		Backend:  "nft",
		Family:   c.Family,
		Table:    c.Table,
		Name:     c.Name,
		Hook:     c.Hook,
		Priority: c.Prio,
		Policy:   c.Policy,
	}
	if c.Type != "filter" {
		chain.Type = c.Type
	}
	return chain
}

// parse adds the sets that the rule changes to written.
func (r nftRule) parse(written map[string]bool) facts.Rule {
	rule := facts.Rule{Handle: r.Handle}
	var words []string
	for _, statement := range r.Expr {
		kind, body := only(statement)
		if kind == "set" || kind == "map" {
			written[strings.TrimPrefix(textAt(body, kind), "@")] = true
		}
		addNftStatement(&rule, kind, body)
		words = append(words, nftStatementText(kind, body))
	}
	if r.Comment != "" {
		words = append(words, `comment "`+r.Comment+`"`)
	}
	rule.Text = redact.Line(strings.Join(words, " "))
	return rule
}

func addNftStatement(rule *facts.Rule, kind string, body any) {
	conditions := len(rule.Matches)
	wasOpaque := rule.Opaque
	acted := len(rule.Actions) > 0
	switch kind {
	case "match":
		addNftMatch(rule, at(body, "left"), textAt(body, "op"), at(body, "right"))
	case "vmap":
		addNftVerdictMap(rule, body)
	case "accept", "drop", "return", "jump", "goto":
		rule.Verdict = kind
		rule.Target = textAt(body, "target")
	case "reject":
		rule.Verdict = kind
		addImplied(rule, map[string]string{"icmp": "ip", "icmpv6": "ip6", "tcp reset": "tcp"}[textAt(body, "type")])
	case "counter", "log", "continue", "ct helper", "flow": // these neither match nor decide
	case "limit", "quota", "meter", "ct count", "set", "map", "last":
		rule.Opaque = true
	case "xt":
		addNftCompat(rule, textAt(body, "type"), textAt(body, "name"))
	default:
		addNftAction(rule, kind, body)
	}
	// A Rule has all its conditions first. One that follows an action holds back only the rest, so stop there.
	if acted && (len(rule.Matches) > conditions || rule.Opaque != wasOpaque) {
		rule.Matches = rule.Matches[:conditions]
		rule.Opaque = wasOpaque
		rule.Actions = append(rule.Actions, facts.Action{Kind: facts.ActionUnknown})
	}
}

func addNftVerdictMap(rule *facts.Rule, vmap any) {
	lookup, known := nftLookup(rule, at(vmap, "key"), at(vmap, "data"), true)
	if !known {
		rule.Actions = append(rule.Actions, facts.Action{Kind: facts.ActionUnknown})
		return
	}
	rule.VerdictMap = lookup
}

// addNftCompat adds a match or a target of iptables, of which nft gives at most the name.
func addNftCompat(rule *facts.Rule, kind, name string) {
	switch {
	case kind == "match":
		rule.Opaque = rule.Opaque || name != "comment"
	case name == "REJECT":
		rule.Verdict = "reject"
	case !isHarmlessTarget(name):
		rule.Actions = append(rule.Actions, facts.Action{Kind: facts.ActionUnknown})
	}
}

// only returns the one member of a statement or an expression.
func only(value any) (kind string, body any) {
	if object, _ := value.(nftObject); len(object) == 1 {
		for kind, body := range object {
			return kind, body
		}
	}
	return "", nil
}

// at returns a member of an object, or nil.
func at(value any, key string) any {
	object, _ := value.(nftObject)
	return object[key]
}

func textAt(value any, key string) string {
	text, _ := at(value, key).(string)
	return text
}

// listOf takes a single value for a list of one, as nft does.
func listOf(value any) []any {
	if list, isList := value.([]any); isList || value == nil {
		return list
	}
	return []any{value}
}

func hasFlag(body any, flag string) bool {
	return slices.ContainsFunc(listOf(at(body, "flags")), func(value any) bool { return nftText(value) == flag })
}
