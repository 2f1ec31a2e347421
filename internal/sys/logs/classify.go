package logs

import (
	"encoding/json"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// classify returns a line's level and its message. The level is empty for a line not worth keeping.
func classify(text string) (facts.LogLevel, string) {
	switch {
	case strings.TrimSpace(text) == "", isFiller(text):
		return "", ""
	case isKlog(text):
		_, message, _ := strings.Cut(text, "] ")
		// Kubernetes components log the reason why they exit as a mere error.
		if text[0] == 'E' && strings.HasPrefix(message, `"command failed"`) {
			return facts.LogFatal, message
		}
		return level(text[:1]), message
	case text[0] == '{':
		return classifyJSON(text)
	case strings.HasPrefix(text, "time="): // containerd
		_, rest, _ := strings.Cut(text, " level=")
		name, message, _ := strings.Cut(rest, " ")
		return level(name), strings.TrimPrefix(message, "msg=")
	case text[0] == '[' && strings.Contains(text, "] "): // CoreDNS and HAProxy
		name, message, _ := strings.Cut(text[1:], "] ")
		if strings.Contains(message, "failed to list") { // it passes on the errors of client-go as INFO
			return facts.LogError, message
		}
		return level(name), message
	case hasAnyPrefix(text, "Error: ", "panic: ", "fatal error: ", "flag provided but not defined"):
		return facts.LogFatal, text
	}
	return facts.LogPlain, text
}

// isKlog recognizes a header such as "E0102 03:04:05.000001       1 run.go:72] ".
func isKlog(text string) bool {
	const minLength = 31
	if len(text) < minLength || !hasAnyPrefix(text, "I", "W", "E", "F") {
		return false
	}
	return text[5] == ' ' && text[8] == ':'
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// isFiller recognizes usage text, stack traces and deprecation notices.
func isFiller(text string) bool {
	function, _, _ := strings.Cut(text, "(")
	isStackFrame := strings.HasSuffix(text, ")") && !strings.Contains(function, " ")
	isHeading := strings.HasSuffix(text, ":")
	return isStackFrame || isHeading || hasAnyPrefix(text, " ", "\t", "Flag --", "created by ")
}

// classifyJSON reads a line of etcd, or of a Kubernetes component with --logging-format=json.
func classifyJSON(text string) (facts.LogLevel, string) {
	if strings.HasPrefix(text, `{"level":"info"`) {
		return "", ""
	}
	var entry struct{ Level, Msg, Error, Err string }
	if json.Unmarshal([]byte(text), &entry) != nil {
		return facts.LogPlain, text
	}
	if entry.Level == "" && entry.Err != "" { // Kubernetes' JSON format has no level
		entry.Level = "error"
	}
	return level(entry.Level), strings.TrimSuffix(entry.Msg+": "+entry.Error+entry.Err, ": ")
}

// level translates a logger's name for a level. Those below warning are empty.
func level(name string) facts.LogLevel {
	switch strings.ToLower(name) {
	case "w", "warn", "warning":
		return facts.LogWarning
	case "e", "error":
		return facts.LogError
	case "f", "fatal", "panic", "alert":
		return facts.LogFatal
	}
	return ""
}
