package check

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// FindLogLine returns the latest line since a time that contains one of the substrings, which must be in lower case.
func FindLogLine(log facts.Log, since time.Time, substrings ...string) facts.LogLine {
	for _, line := range slices.Backward(log.Lines) {
		if !line.Time.Before(since) && MentionsAny(line.Text, substrings...) {
			return line
		}
	}
	return facts.LogLine{}
}

// MentionsAny reports whether a text, in any case, contains one of the substrings, which must be in lower case.
func MentionsAny(text string, substrings ...string) bool {
	return capability.Mentions(text, substrings...)
}

// LogEvidence quotes a log line. An empty line gives none.
func LogEvidence(source string, line facts.LogLine) []finding.Evidence {
	if line.Text == "" {
		return nil
	}
	return []finding.Evidence{{Source: source, Detail: line.Message()}}
}

// SettingsMentionedIn returns evidence for the first few flags or keys whose name or value a log line mentions.
// The prefix goes before each name: "--" for flags.
func SettingsMentionedIn(line string, settings facts.Settings, prefix string) []finding.Evidence {
	const maxSettings = 3
	words := wordsOf(line)
	var evidence []finding.Evidence
	for _, setting := range settings {
		// A default has no line to point at, and "kind" is not a setting that a user tunes.
		if setting.Source == "" || setting.Name == "kind" {
			continue
		}
		if mentionsName(words, setting.Name) || mentionsValue(words, setting.Value) {
			evidence = append(evidence, finding.Evidence{
				Source: setting.Source,
				Line:   setting.Line,
				Detail: prefix + setting.Name + "=" + setting.Value,
			})
		}
	}
	return firstN(evidence, maxSettings)
}

// wordsOf splits a log line so that paths, URLs and flag names stay whole.
func wordsOf(line string) []string {
	words := regexp.MustCompile(`[\w./:-]+`).FindAllString(line, -1)
	for i := range words {
		words[i] = strings.TrimRight(words[i], ".:")
	}
	return words
}

// mentionsName matches the last part of a dotted key in any spelling: cgroupDriver, CgroupDriver, --cgroup-driver.
func mentionsName(words []string, name string) bool {
	leaf := normalizeName(name[strings.LastIndexByte(name, '.')+1:])
	return slices.ContainsFunc(words, func(word string) bool {
		// A plain word such as "port" or "address" is too common to be taken for a name.
		looksLikeName := strings.Contains(word, "-") || word != strings.ToLower(word)
		return looksLikeName && normalizeName(word) == leaf
	})
}

func normalizeName(name string) string {
	name = strings.ReplaceAll(name, "-", "")
	name = strings.ReplaceAll(name, "_", "")
	return strings.ToLower(name)
}

// mentionsValue ignores values that many settings share, such as "false" and 127.0.0.1.
func mentionsValue(words []string, value string) bool {
	return slices.ContainsFunc(splitFlagValue(value), func(part string) bool {
		distinctive := len(part) > len("false") && part != "127.0.0.1"
		return distinctive && slices.Contains(words, part)
	})
}
