package check

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// FatalLogLine returns the line that says why a program ended: the last fatal one, or else an error
// or plain line at the very end of its run.
func FatalLogLine(log facts.Log, ended time.Time) facts.LogLine {
	for _, line := range slices.Backward(log.Lines) {
		if line.Level == facts.LogFatal {
			return line
		}
	}
	for _, line := range slices.Backward(log.Lines) {
		if line.Level != facts.LogWarning && (ended.IsZero() || ended.Sub(line.Time) < 2*time.Second) {
			return line
		}
	}
	return facts.LogLine{}
}

// FindLogLine returns the latest line since a time that holds one of the signs, which are in lower case.
func FindLogLine(log facts.Log, since time.Time, signs ...string) facts.LogLine {
	for _, line := range slices.Backward(log.Lines) {
		if !line.Time.Before(since) && MentionsAny(line.Text, signs...) {
			return line
		}
	}
	return facts.LogLine{}
}

func LogEvidence(source string, line facts.LogLine) []finding.Evidence {
	if line.Text == "" {
		return nil
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(line.Text, `"command failed" err=`), ` logger="`)
	return []finding.Evidence{{Source: source, Detail: strings.ReplaceAll(text, `\"`, `"`)}}
}

// ConnectionErrors mark a line in which a client cannot use its server.
func ConnectionErrors() []string {
	return []string{"dial tcp", "x509:", "unauthorized", "deadline exceeded", "client.timeout", "connection refused", "connection reset",
		"leaderelection lost", "leader election lost", "provide credentials", "error creating leases", "storage backend", "i/o timeout", "is forbidden",
		"failed to wait for apiserver"}
}

// SettingsMentionedIn is the evidence of the flags, keys and files that a line mentions.
func SettingsMentionedIn(line string, settings facts.Settings, prefix string) []finding.Evidence {
	plain := func(word string) string { return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(word)) }
	var names, values []string
	for _, word := range regexp.MustCompile(`[\w./:-]+`).FindAllString(line, -1) {
		word = strings.TrimRight(word, ".:")
		// A plain word such as "port" or "address" is too common to be taken for a name.
		if values = append(values, word); strings.Contains(word, "-") || word != strings.ToLower(word) {
			names = append(names, plain(word))
		}
	}
	var evidence []finding.Evidence
	for _, setting := range settings {
		telling := func(part string) bool { return len(part) > 5 && part != "127.0.0.1" && slices.Contains(values, part) }
		parts := strings.FieldsFunc(setting.Value, func(r rune) bool { return r == ',' || r == '=' })
		leaf := setting.Name[strings.LastIndexByte(setting.Name, '.')+1:]
		if setting.Source != "" && setting.Name != "kind" && (slices.Contains(names, plain(leaf)) || slices.ContainsFunc(parts, telling)) {
			evidence = append(evidence, finding.Evidence{Source: setting.Source, Line: setting.Line, Detail: prefix + setting.Name + "=" + setting.Value})
		}
	}
	const most = 3
	return evidence[:min(most, len(evidence))]
}

// UnknownFlag returns the flag that a line says a program does not have, or "".
func UnknownFlag(line string) string {
	if !strings.Contains(line, "flag") {
		return ""
	}
	if match := regexp.MustCompile(`(?:unknown flag|flag provided but not defined): --?([\w-]+)`).FindStringSubmatch(line); match != nil {
		return strings.ReplaceAll(match[1], "_", "-")
	}
	return ""
}

// KubeletFatalLogLine returns why the kubelet ended, unless it has worked since.
func (v *View) KubeletFatalLogLine() facts.LogLine {
	unit := v.Node.Kubelet.Unit.Value
	if v.KubeletWorks() || unit.Active == "inactive" || unit.Running() && unit.Restarts == 0 {
		return facts.LogLine{}
	}
	return FatalLogLine(v.Node.Kubelet.FailedRun, time.Time{})
}

// FatalLogLineOf returns why a component's container ended, unless it has worked since.
func (v *View) FatalLogLineOf(component string) facts.LogLine {
	container := v.Node.Container(component)
	if container == nil || container.LastExit == nil || v.ComponentWorks(component) {
		return facts.LogLine{}
	}
	const killed = 128 // above this a signal ended it, so its last line says nothing
	switch exit := container.LastExit; {
	case exit.Message != "" && len(exit.Log.Lines) == 0:
		return facts.LogLine{Time: exit.Finished, Text: exit.Message}
	case exit.Code == 0 || exit.Reason == "Unknown" || exit.Code > killed && exit.Code != 255:
		return facts.LogLine{}
	default:
		return FatalLogLine(exit.Log, exit.Finished)
	}
}
