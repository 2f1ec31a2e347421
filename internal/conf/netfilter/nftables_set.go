package netfilter

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// nftLookup reads the search for a key in a set or a map, which is named or listed in place.
func nftLookup(rule *facts.Rule, key, set any, isMap bool) (lookup *facts.Lookup, known bool) {
	lookup = &facts.Lookup{}
	for _, part := range partsOf(key) {
		lookup.Fields = append(lookup.Fields, nftField(rule, part))
	}
	if modulus, isRandom := at(at(key, "numgen"), "mod").(float64); isRandom {
		lookup.Modulus = int(modulus)
	}
	// A field that is not known stays, as "": the others may still tell that no element fits.
	for i, field := range lookup.Fields {
		if field == "tcp-flags" || field == "status" || strings.HasSuffix(field, "reverse-path") {
			lookup.Fields[i] = ""
		}
	}
	if name, isNamed := set.(string); isNamed {
		lookup.Set, known = strings.CutPrefix(name, "@")
		return lookup, known
	}
	if listed := at(set, "set"); listed != nil {
		set = listed
	}
	lookup.Elements, known = nftElements(listOf(set), isMap)
	return lookup, known
}

// partsOf splits a concatenation.
func partsOf(value any) []any {
	if inner := at(value, "elem"); inner != nil { // it has a comment or a timeout
		value = at(inner, "val")
	}
	if parts := at(value, "concat"); parts != nil {
		return listOf(parts)
	}
	return []any{value}
}

func nftElements(listed []any, isMap bool) (elements []facts.Element, known bool) {
	for _, item := range listed {
		var element facts.Element
		if isMap {
			pair := listOf(item)
			if len(pair) != 2 {
				return nil, false
			}
			item = pair[0]
			element = nftMapValue(pair[1])
		}
		element.Key = nftTexts(partsOf(item))
		if slices.Equal(element.Key, []string{"*"}) { // the catch-all, which counts only if no other fits
			return nil, false
		}
		elements = append(elements, element)
	}
	return elements, true
}

func nftMapValue(value any) facts.Element {
	switch kind, body := only(value); kind {
	case "accept", "drop", "return", "jump", "goto":
		return facts.Element{Verdict: kind, Target: textAt(body, "target")}
	case "continue":
		return facts.Element{}
	}
	return facts.Element{Data: nftTexts(partsOf(value))}
}

// nftValues lists the right side of a comparison.
func nftValues(right any) (values []string, known bool) {
	if listed := at(right, "set"); listed != nil {
		right = listed
	}
	for _, item := range listOf(right) {
		values = append(values, nftTexts(partsOf(item))...)
	}
	return values, len(values) > 0
}
