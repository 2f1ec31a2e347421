// Package words lists the words that are the same on everybody's cluster, which anonymizing keeps.
// No entry may be likely as the name of a company, a team, a person or an application.
package words

import (
	_ "embed"
	"slices"
	"strings"
	"unicode"
)

var (
	//go:embed system.txt
	system string
	//go:embed prose.txt
	prose string
)

// Set holds words in lower case.
type Set map[string]bool

// System returns the words in the names, paths and settings of Kubernetes, its add-ons and Linux.
func System() Set { return setOf(system) }

// Prose returns those of System, and the further words of their messages.
func Prose() Set { return setOf(system + prose) }

func setOf(list string) Set {
	set := Set{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// Has reports whether the set has a word, or all its parts. Every set has the single letters.
func (s Set) Has(word string) bool {
	isMissing := func(part string) bool { return len(part) > 1 && !s[part] }
	return !isMissing(strings.ToLower(word)) || !slices.ContainsFunc(Parts(word), isMissing)
}

// Parts splits a word in camel case, and returns the parts in lower case.
func Parts(word string) []string {
	var parts []string
	runes := []rune(word)
	start := 0
	for i := 1; i < len(runes); i++ {
		endsAcronym := i+1 < len(runes) && unicode.IsLower(runes[i+1])
		if unicode.IsUpper(runes[i]) && (unicode.IsLower(runes[i-1]) || endsAcronym) {
			parts = append(parts, strings.ToLower(string(runes[start:i])))
			start = i
		}
	}
	return append(parts, strings.ToLower(string(runes[start:])))
}
