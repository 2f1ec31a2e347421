package kube

import (
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// withoutShell returns the command line of a control plane component that is started by sh -c "... PROGRAM FLAGS".
// Any other command is returned as it is.
func withoutShell(command facts.Settings, program string) facts.Settings {
	if !facts.IsControlPlane(program) || len(command) < 3 || !strings.HasSuffix(command[0].Value, "sh") {
		return command
	}
	// -c may be combined with other options, as in -ec.
	option := slices.IndexFunc(command[:len(command)-1], func(word facts.Setting) bool {
		return strings.HasPrefix(word.Value, "-") && strings.HasSuffix(word.Value, "c")
	})
	if option < 0 {
		return command
	}
	script := command[option+1]
	var words facts.Settings
	for _, text := range commandIn(script.Value, program) {
		if text == "$@" { // the words after the script and its $0
			words = append(words, command[min(option+3, len(command)):]...)
			continue
		}
		words = append(words, facts.Setting{Value: text, Source: script.Source, Line: script.Line})
	}
	if words == nil {
		return command
	}
	return words
}

// commandIn returns the words of the last command in a script that runs a program, or nil.
func commandIn(script, program string) []string {
	script = strings.ReplaceAll(script, "\\\n", "")
	commands := strings.FieldsFunc(script, func(c rune) bool { return strings.ContainsRune("\n;&|", c) })
	for _, command := range slices.Backward(commands) {
		words := conf.Words(command)
		if len(words) > 0 && words[0] == "exec" {
			words = words[1:]
		}
		if len(words) > 0 && filepath.Base(words[0]) == program {
			return words
		}
	}
	return nil
}
