package netfilter

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// nftStatementText writes a statement nearly as nft does. Its JSON has no text to quote in a finding.
func nftStatementText(kind string, body any) string {
	part := func(key string) string { return nftText(at(body, key)) }
	switch kind {
	case "counter":
		return ""
	case "match":
		op := part("op")
		if op == "==" || op == "in" {
			op = ""
		}
		return joinWords(part("left"), op, part("right"))
	case "vmap":
		return joinWords(part("key"), "vmap", part("data"))
	case "mangle":
		return joinWords(part("key"), "set", part("value"))
	case "reject":
		if body == nil {
			return kind
		}
		return joinWords("reject with", part("type"), part("expr"))
	case "dnat", "snat", "redirect":
		to := part("addr")
		if port := part("port"); port != "" {
			if strings.Contains(to, ":") {
				to = "[" + to + "]"
			}
			to += ":" + port
		}
		return joinWords(kind, part("family"), "to", to, part("flags"))
	case "limit":
		if at(body, "inv") != nil {
			return "limit rate over " + part("rate") + "/" + part("per")
		}
		return "limit rate " + part("rate") + "/" + part("per")
	}
	return joinWords(kind, nftMembersText(body))
}

// nftText writes an expression or a value.
func nftText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case bool:
		return strconv.FormatBool(value)
	case []any:
		return strings.Join(nftTexts(value), ",")
	case nftObject:
		if len(value) != 1 {
			return nftMembersText(value)
		}
		return nftExpressionText(only(value))
	}
	return ""
}

func nftExpressionText(kind string, body any) string {
	part := func(key string) string { return nftText(at(body, key)) }
	join := func(list any, separator string) string { return strings.Join(nftTexts(listOf(list)), separator) }
	switch kind {
	case "payload":
		if at(body, "protocol") != nil {
			return joinWords(part("protocol"), part("field"))
		}
	case "meta":
		key := part("key")
		if slices.Contains([]string{"iif", "iifname", "oif", "oifname"}, key) {
			return key
		}
		return joinWords(kind, key)
	case "ct":
		return joinWords(kind, part("dir"), part("family"), part("key"))
	case "tcp option":
		return joinWords(kind, part("name"), part("field"))
	case "fib":
		return joinWords(kind, join(at(body, "flags"), " . "), part("result"))
	case "numgen":
		return joinWords(kind, part("mode"), "mod", part("mod"))
	case "prefix":
		return part("addr") + "/" + part("len")
	case "range":
		return join(body, "-")
	case "concat":
		return join(body, " . ")
	case "&", "|", "^", "<<", ">>":
		return join(body, " "+kind+" ")
	case "elem":
		return part("val")
	case "map":
		return joinWords(part("key"), kind, part("data"))
	case "set":
		var items []string
		for _, item := range listOf(body) {
			items = append(items, join(item, " : "))
		}
		return "{ " + strings.Join(items, ", ") + " }"
	}
	return joinWords(kind, nftMembersText(body))
}

// nftMembersText writes the values of an object whose syntax is not known.
func nftMembersText(body any) string {
	object, isObject := body.(nftObject)
	if !isObject {
		return nftText(body)
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		words = append(words, nftText(object[key]))
	}
	return joinWords(words...)
}

func nftTexts(values []any) []string {
	var texts []string
	for _, value := range values {
		texts = append(texts, nftText(value))
	}
	return texts
}

func joinWords(words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
