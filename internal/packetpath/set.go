package packetpath

import (
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

func (m *Model) setOf(chain *facts.Chain, lookup *facts.Lookup) *facts.Set {
	if chain.Backend == "iptables" {
		return m.sets[name{name: lookup.Set}]
	}
	return m.sets[nameIn(chain, lookup.Set)]
}

func (m *Model) elementsOf(chain *facts.Chain, lookup *facts.Lookup) (elements []facts.Element, known bool) {
	if lookup.Set == "" {
		return lookup.Elements, true
	}
	set := m.setOf(chain, lookup)
	if set == nil || set.Opaque {
		return nil, false
	}
	return set.Elements, true
}

// ipsetFields says what the directions of a rule stand for in a set of some type, such as hash:ip,port.
func ipsetFields(setType string, directions []string) (fields []string) {
	method, list, _ := strings.Cut(setType, ":")
	parts := strings.Split(list, ",")
	if len(directions) < len(parts) {
		return nil
	}
	for i, part := range parts {
		address, port := "daddr", "dport"
		if directions[i] == "src" {
			address, port = "saddr", "sport"
		}
		switch {
		case part != "port":
			fields = append(fields, address)
		case method == "hash":
			fields = append(fields, "protocol", port)
		default:
			fields = append(fields, port)
		}
	}
	return fields
}

func (w *walker) matchLookup(chain *facts.Chain, match *facts.Match) answer {
	elements, known := w.elementsOf(chain, match.Lookup)
	fields := match.Lookup.Fields
	if known && chain.Backend == "iptables" && match.Lookup.Set != "" {
		fields = ipsetFields(w.setOf(chain, match.Lookup).Type, fields)
	}
	if w.lacksConnection(fields) {
		return no
	}
	// A sample of forwarded traffic is between pods that need not exist, and a CNI plugin's ipsets list those that do.
	if !known || (w.vague && !w.isInput && chain.Backend == "iptables") {
		return maybe
	}
	found := no
	for i := range elements {
		if found = max(found, w.matchKey(fields, elements[i].Key)); found == yes {
			break
		}
	}
	if match.Negated {
		return found.not()
	}
	return found
}

// lacksConnection reports whether a key cannot be read, which ends the rule.
func (w *walker) lacksConnection(fields []string) bool {
	return w.packet.tracking != tracked && slices.ContainsFunc(fields, needsConnection)
}

func (w *walker) matchKey(fields, key []string) answer {
	w.budget--
	if len(key) != len(fields) {
		return maybe
	}
	all := yes
	for i := 0; i < len(fields) && all != no; i++ {
		all = min(all, w.matchField(fields[i], key[i], 0))
	}
	return all
}

// find returns the packet's element of a map, or nil.
func (w *walker) find(at place, lookup *facts.Lookup) (element *facts.Element, known bool) {
	elements, known := w.elementsOf(at.chain, lookup)
	if !known || w.lacksConnection(lookup.Fields) {
		return nil, known
	}
	if slices.Equal(lookup.Fields, []string{"random"}) {
		return w.drawElement(at, elements, lookup.Modulus)
	}
	candidates := []*facts.Element{nil}
	for i := range elements {
		switch w.matchKey(lookup.Fields, elements[i].Key) {
		case yes:
			return &elements[i], true
		case maybe:
			candidates = append(candidates, &elements[i])
		default:
		}
	}
	if len(candidates) == 1 {
		return nil, true
	}
	w.position += " map " + strconv.Itoa(at.index)
	return candidates[w.oneOf(len(candidates), at.String()+" has a key that cannot be evaluated")], true
}

// drawElement is for a map whose key is a random number below modulus.
func (w *walker) drawElement(at place, elements []facts.Element, modulus int) (element *facts.Element, known bool) {
	var candidates []*facts.Element
	covered := 0
	for i := range elements {
		firstText, lastText := splitRange(strings.Join(elements[i].Key, " "))
		first, firstErr := strconv.Atoi(firstText)
		last, lastErr := strconv.Atoi(lastText)
		if firstErr != nil || lastErr != nil {
			return nil, false
		}
		if first < modulus {
			candidates = append(candidates, &elements[i])
			covered += min(last+1, modulus) - first
		}
	}
	if covered < modulus || len(candidates) == 0 {
		candidates = append(candidates, nil)
	}
	return candidates[w.draw(at.id(), len(candidates))], true
}
