package snapshot

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"kdoctor/internal/cni"
	"kdoctor/internal/snapshot/words"
)

var (
	// numberPattern matches a quantity, a duration or a version.
	numberPattern = regexp.MustCompile(
		`^(-?\d+(\.\d+)?([kKMGTP]i?B?|e\+?\d+)?|(\d+(\.\d+)?([nuµm]?s|[mh]))+|v\d+((alpha|beta)\d+)?)$`)
	// stampPattern matches the parts of a log line's time that have letters.
	stampPattern = regexp.MustCompile(`^([IWEF]\d{4}|\d\dT\d\d|\d+Z)$`)
	// A number of this length may be an account's.
	longNumber = regexp.MustCompile(`\d{6}`)
	hexWord    = regexp.MustCompile(`^[0-9a-f]{8,}$`)
	// The checks know the kind of an interface by its prefix.
	interfaceWord = regexp.MustCompile(`^(veth|cali|lxcbr|lxc|cni|docker|podman|tunl|vxlan)[0-9a-f]+$`)
)

// word is a run of letters and digits.
type word struct {
	text    string
	inProse bool // its string has spaces
	bare    bool // there is no quote, dash, dot or slash next to it
}

// aliases replaces private words. It goes word by word, so that a pod's name still starts with its
// Deployment's, and an image's with its registry's.
type aliases struct {
	key           hashKey
	system, prose words.Set
	private       map[string]bool   // in lower case
	given         map[string]string // by private word
}

func newAliases(key hashKey) aliases {
	return aliases{
		key:     key,
		system:  words.System(),
		prose:   words.Prose(),
		private: map[string]bool{},
		given:   map[string]string{},
	}
}

// note marks a word as private unless it is common where it stands.
func (a aliases) note(w word) {
	if !a.isCommon(w) {
		a.private[strings.ToLower(w.text)] = true
	}
}

func (a aliases) isCommon(w word) bool {
	known := a.system
	if w.inProse {
		known = a.prose
	}
	switch {
	case w.text[0] == '\\', known.Has(w.text):
		return true
	case numberPattern.MatchString(w.text), stampPattern.MatchString(w.text):
		return w.inProse || !longNumber.MatchString(w.text)
	}
	return false
}

func (a aliases) replace(w word) string {
	lower := strings.ToLower(w.text)
	// A namespace called "refused" must not take that word out of every error.
	isPlainEnglish := w.inProse && w.bare && a.prose[lower]
	if !a.private[lower] || isPlainEnglish {
		return w.text
	}
	if a.given[lower] == "" {
		a.given[lower] = a.newAlias(lower)
	}
	if lower != w.text { // a name that is invalid for its case stays invalid
		return strings.ToUpper(a.given[lower])
	}
	return a.given[lower]
}

func (a aliases) newAlias(lower string) string {
	// A digest must stay one.
	if hexWord.MatchString(lower) {
		hash := fmt.Sprintf("%x", a.key.sum(lower))
		return strings.Repeat(hash, len(lower)/len(hash)+1)[:len(lower)]
	}
	// Calico's rules sort its links by how their names start, as in "-i cali1+".
	if kind := interfaceWord.FindStringSubmatch(lower); kind != nil && kind[1] == cni.Named(cni.Calico).PodLinks {
		return a.scrambleDigits(lower, len(kind[1]))
	}
	alias := "anon" + strconv.Itoa(len(a.given)+1)
	if kind := interfaceWord.FindStringSubmatch(lower); kind != nil {
		return kind[1] + alias
	}
	// A name that is too long stays too long.
	const longWord = 20
	if len(lower) > longWord {
		alias += strings.Repeat("x", len(lower)-len(alias))
	}
	return alias
}

// scrambleDigits replaces the hexadecimal digits from start on. Words that start alike still do, and no others.
func (a aliases) scrambleDigits(lower string, start int) string {
	const digits = "0123456789abcdef"
	alias := []byte(lower)
	for i := start; i < len(lower); i++ {
		shift := int(a.key.sum(lower[:i])[0])
		alias[i] = digits[(strings.IndexByte(digits, lower[i])+shift)%len(digits)]
	}
	return string(alias)
}
