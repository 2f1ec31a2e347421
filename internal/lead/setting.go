package lead

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"kdoctor/internal/facts"
)

// How strongly an error points to an entry. They add up.
const (
	describesIt = 1 // for each word of its key or value that the error has in some form; it takes two
	hasValue    = 10
	hasKey      = 10
	hasLine     = 100
)

// message is an error, prepared for comparing with entries.
type message struct {
	text   string
	tokens []string // paths, URLs and flags stay whole
	words  []string // in lower case, with names such as maxPods taken apart
}

func newMessage(text string) message {
	text = strings.ReplaceAll(text, `\`, "")
	// klog appends the whole configuration to some errors, and that names every key.
	text, _, _ = strings.Cut(text, ", path: &TypeMeta")
	// libcni starts every error with the plugin's type and name, which only say who speaks.
	if _, own, wrapped := strings.Cut(text, " failed (add): "); wrapped {
		text = own
	}
	m := message{text: text, words: wordsOfName(text)}
	for _, token := range regexp.MustCompile(`[\w./:@%+-]+`).FindAllString(text, -1) {
		m.tokens = append(m.tokens, strings.TrimRight(token, ".:"))
	}
	return m
}

// findSetting returns the entries that a fatal error is most likely about. If the error names one of the documents,
// the entries of that come first.
func findSetting(e facts.ProgramError, entries []Entry) (found facts.Lead, inNamedFile bool) {
	m := newMessage(e.Text)
	inNamed := slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool { return !m.names(entry.Document) })
	best, score := m.bestOf(inNamed)
	inNamedFile = score >= hasValue
	if !inNamedFile {
		best, score = m.bestOf(entries)
	}
	if flags := flagsNamingKubeconfig(best, entries); len(flags) > 0 {
		best = flags
	}
	guessed := score < hasValue
	if len(best) == 0 || len(best) > maxEntries || guessed && len(best) > 1 {
		return facts.Lead{}, false
	}
	found = withEntries(facts.Lead{Kind: facts.LeadSetting, Error: e, Guessed: guessed}, best)
	found.Name = found.SetIn[0].Name
	return found, inNamedFile
}

// flagsNamingKubeconfig is for a program that rejects a file for being a kubeconfig. The file is right, and the flag
// that hands it over is not.
func flagsNamingKubeconfig(rejected, entries []Entry) []Entry {
	i := slices.IndexFunc(rejected, func(entry Entry) bool { return entry.Key == "kind" && entry.Value == "Config" })
	if i < 0 {
		return nil
	}
	name := filepath.Base(rejected[i].Document.Name)
	return slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool {
		return !entry.IsFlag || strings.Contains(entry.Key, "kubeconfig") || filepath.Base(entry.Value) != name
	})
}

// names also goes by a syntax error, which often comes without the name of its file.
func (m message) names(document *Document) bool {
	hasName := document.Name != "" && strings.Contains(m.text, document.Name)
	return hasName || document.yamlError != "" && strings.Contains(m.text, document.yamlError)
}

func (m message) bestOf(entries []Entry) (best []Entry, score int) {
	for _, entry := range entries {
		switch own := m.score(entry); {
		case own > score:
			best, score = []Entry{entry}, own
		case own == score && own > 0:
			best = append(best, entry)
		}
	}
	return best, score
}

func (m message) score(entry Entry) int {
	if entry.Key == "" {
		return 0
	}
	score := 0
	if m.hasLineOf(entry) {
		score += hasLine
	}
	// These say what a file or an object is, so that any error about it may repeat them.
	if !entry.IsFlag && slices.Contains([]string{"kind", "apiVersion", "component", "namespace", "image"}, entry.Key) {
		return score + m.scoreOfIdentity(entry)
	}
	keyed := m.hasKey(entry.Key)
	if keyed {
		score += hasKey
	}
	if slices.ContainsFunc(entry.parts(), func(part string) bool { return m.hasValue(part, keyed) }) {
		score += hasValue
	}
	if described := m.describes(entry); described > 1 || score > 0 {
		score += min(described*describesIt, hasValue-1)
	}
	return score
}

// scoreOfIdentity counts a file's kind or version only if that is what the error rejects.
func (m message) scoreOfIdentity(entry Entry) int {
	rejectsType := containsAny(m.text, "no kind", "is registered", "unknown group", "unsupported version")
	isType := len(entry.Parents) == 0 && (entry.Key == "kind" || entry.Key == "apiVersion")
	if rejectsType && isType && m.quotes(entry.Value) {
		return hasValue
	}
	return 0
}

// hasLineOf looks for FILE:LINE, and for "line LINE" in an error that names the file.
func (m message) hasLineOf(entry Entry) bool {
	if !m.names(entry.Document) {
		return false
	}
	line := strconv.Itoa(entry.Line)
	place := filepath.Base(entry.Document.Name) + ":" + line
	return strings.Contains(m.text, "line "+line+":") ||
		slices.ContainsFunc(m.tokens, func(token string) bool { return strings.HasSuffix(token, place) })
}

// hasKey matches a name in any spelling: cgroupDriver, --cgroup-driver, "cgroup driver". A key of one plain word,
// such as "port", is too common unless it is quoted or written as a flag.
func (m message) hasKey(key string) bool {
	words := wordsOfName(key)
	if len(words) < 2 {
		return m.quotes(key) || slices.Contains(m.tokens, "--"+key)
	}
	return slices.ContainsFunc(m.tokens, func(token string) bool {
		// A field's path, such as clientConnection.burst, names each of its parts. A file's path does not.
		fields := strings.Split(token, ".")
		return !strings.Contains(token, "/") && slices.ContainsFunc(fields, func(field string) bool {
			return strings.Join(wordsOfName(field), "") == strings.Join(words, "")
		})
	}) || strings.Contains(strings.ToLower(m.text), strings.Join(words, " "))
}

func (m message) quotes(word string) bool {
	return word != "" && containsAny(m.text, `"`+word+`"`, `'`+word+`'`, "`"+word+"`")
}

// hasValue ignores a value that could be in an error by chance, unless the error has the key too.
func (m message) hasValue(value string, keyed bool) bool {
	if !slices.Contains(m.tokens, value) && !m.quotes(value) {
		return false
	}
	common := []string{"true", "false", "0", "1", "127.0.0.1", "0.0.0.0", "localhost", "default", "kubernetes", "kube-system"}
	if slices.Contains(common, value) || facts.IsControlPlane(value) || strings.HasPrefix(value, "/") {
		return false // a path is a lead of its own
	}
	isPlainWord := !strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsLower(r) })
	return keyed || m.quotes(value) || len(value) > len("false") && !isPlainWord
}

// describes counts the words of an entry that the error has in some form: "reservation" of "memory" describes
// systemReserved.memory. An entry with no value, or with a zero, is a default that kubeadm has spelled out.
func (m message) describes(entry Entry) int {
	const stemLength = 6
	if slices.Contains([]string{"", "0", "0s", "false"}, entry.Value) || len(entry.Paths()) > 0 {
		return 0
	}
	name := entry.Key + " " + entry.Value
	if len(entry.Parents) > 0 {
		name += " " + entry.Parents[len(entry.Parents)-1]
	}
	vague := []string{"kube", "kubelet", "config", "container", "containers", "failed", "error", "name", "file", "true"}
	stems := map[string]bool{}
	for _, word := range wordsOfName(name) {
		stem := word[:min(len(word), stemLength)]
		hasStem := slices.ContainsFunc(m.words, func(other string) bool { return other[:min(len(other), stemLength)] == stem })
		if hasStem && len(word) > 2 && !slices.Contains(vague, word) {
			stems[stem] = true
		}
	}
	return len(stems)
}

// wordsOfName splits at all that is no letter, and before a capital that follows a small letter.
func wordsOfName(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}
