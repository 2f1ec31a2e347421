package lead

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/yaml"

	"kdoctor/internal/conf"
)

// Document is a file, or a part of an API object, that configures a program. It may hold secrets.
type Document struct {
	Source  string
	Name    string // by which an error would call it: its path as the program sees it, or its key in a ConfigMap
	Text    string
	Changed time.Time
	NoLines bool // the text is not what the user would edit, so its line numbers mean nothing

	yamlError string // what Kubernetes would say of it as YAML
}

// Entry is a key and its value, as one line of a Document has them.
type Entry struct {
	Document *Document
	Line     int
	Parents  []string // the keys of the less indented lines above it
	Key      string
	Value    string
	IsFlag   bool
	IsBare   bool // the line is one word, which may be a directive or the rest of the value above
}

var flagPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s"'=\[])--([\w.-]+)(?:[= ]["']?([^\s"'-][^\s"']*|-\d[^\s"']*))?`)
})

// Entries splits a document into lines of a key and a value. It knows no format, and so also reads a file that its
// owner rejects: YAML, JSON, TOML, units, environment files and Corefiles all look enough alike.
func Entries(document *Document) []Entry {
	type parent struct {
		indent int
		key    string
	}
	data := []byte(document.Text)
	if conf.YAMLLimit(data) != nil {
		return nil
	}
	if _, err := yaml.YAMLToJSON(data); err != nil {
		document.yamlError = err.Error()
	}
	var entries []Entry
	var parents []parent
	for number, line := range conf.Lines(data) {
		text := strings.TrimSpace(line)
		if text == "" || text[0] == '#' {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " \t-"))
		parents = slices.DeleteFunc(parents, func(p parent) bool { return p.indent >= indent })
		entry := Entry{Document: document, Line: number}
		for _, p := range parents {
			entry.Parents = append(entry.Parents, p.key)
		}
		found := entriesOfLine(entry, text)
		entries = append(entries, found...)
		parents = append(parents, parent{indent: indent, key: found[0].Key})
	}
	return entries
}

// entriesOfLine returns the flags on a line, or else the line as one key and its value.
func entriesOfLine(at Entry, text string) []Entry {
	var entries []Entry
	for _, match := range flagPattern().FindAllStringSubmatch(text, -1) {
		entries = append(entries, Entry{Document: at.Document, Line: at.Line, Key: match[1], Value: match[2], IsFlag: true})
	}
	if len(entries) > 0 {
		return entries
	}
	item, isItem := strings.CutPrefix(text, "- ")
	if isItem && !strings.Contains(item+" ", ": ") && len(at.Parents) > 0 { // a value in the list of the key above
		last := len(at.Parents) - 1
		at.Parents, at.Key, at.Value = at.Parents[:last], at.Parents[last], unquote(item)
		return []Entry{at}
	}
	item = strings.TrimLeft(item, "{ ")
	end := strings.IndexAny(item+" ", ":= \t")
	at.IsBare = strings.Trim(item[end:], "= ") == ""
	at.Key = unquote(item[:end])
	at.Value = unquote(strings.TrimLeft(item[end:], ":= \t"))
	return []Entry{at}
}

func unquote(text string) string { return strings.Trim(text, "\"'[]{}, \t") }

// parts splits a value into the things that it lists.
func (e Entry) parts() []string {
	return strings.FieldsFunc(e.Value, func(r rune) bool { return strings.ContainsRune(",= \t\"'{}", r) })
}

// Paths returns the absolute paths in the value.
func (e Entry) Paths() []string {
	return slices.DeleteFunc(e.parts(), func(part string) bool { return !strings.HasPrefix(part, "/") })
}
