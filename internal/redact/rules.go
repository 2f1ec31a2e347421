package redact

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	// passwordName matches the names that are followed by their value, not by the rest of an error.
	passwordName = `(?:password|passwd|passphrase|[_-]pass|requirepass|api[_-]?key|access[_-]?key)`
	// secretName matches the names of settings whose values are secret.
	secretName = `(?:` + passwordName + `|token|secret|key-data|certificate-?key|private[_-]?key|secret[_-]?key)`
)

// rules are for free text, where no allow-list can work. They are applied in this order.
var rules = sync.OnceValue(func() []rule {
	return []rule{
		// A private key in PEM, also if its end or its start was cut off.
		newRule(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`, Mask),
		newRule(`[A-Za-z0-9+/=\\]{16,}[A-Za-z0-9+/=\\\s]*-----END [A-Z ]*PRIVATE KEY-----`, Mask),

		// These errors of client-go and of the YAML parser quote the file. The first prints every user, keys included.
		newRule(`(duplicate name .*? in list): .*`, "$1"),
		newRule(`(invalid map key|unsupported map key)(?::| of type:) .*`, "$1"),
		newRule(`(unknown anchor) '.*' referenced`, "$1"),
		newRule("(cannot decode !!\\w+) `(?s:.*)`", "$1"),

		// PEM in base64, a JWT, and the secret half of a bootstrap token.
		newRule(`LS0tLS1CRUdJTi[A-Za-z0-9+/=]*`, Mask),
		newRule(`eyJ[\w-]{8,}\.[\w-]+\.[\w-]*`, Mask),
		newRule(`\b([a-z0-9]{6})\.[a-z0-9]{16}\b`, "$1."+Mask),

		// A token that kubeadm refuses.
		newRule(`(bootstrap token \\?")[^"]*?(\\?" was not of)`, "$1"+Mask+"$2"),

		// The arguments of a command that could not start, of a hook, and of a probe.
		newRule(`(exec: \\*"[\w./-]*)[\s=].*(\\*": )`, "$1 "+Mask+"$2"),
		newRule(`(": stat [\w./-]*)[\s=].*(: (?:no such file|not a directory|permission denied|file name too))`,
			"$1 "+Mask+"$2"),
		newRule(`(?i)(lifecycle hook \(\[[\w./-]*)[\s=].*(\]\) for )`, "$1 "+Mask+"$2"),
		newRule(`(command \\*["'][\w./-]*)[\s=].*?(\\*["'] (?:exited with|timed out))`, "$1 "+Mask+"$2"),
		newRule(`(execCommand=|\bcmd=)\[.*\]`, "$1"+Mask),

		// A login in a URL, in a proxy variable without a scheme, and in a database's address.
		newRule(`(://)[^\s/"'@]*:[^\s"']*@`, "$1"+Mask+"@"),
		newRule(`(://)[^\s/"'@]+@`, "$1"+Mask+"@"),
		newRule(`(?i)(_proxy["']?\s*[=:]\s*["']?)[^\s/"'@]+:[^\s/"']+@`, "$1"+Mask+"@"),
		newRule(`([\w.-]+:)[^\s"']+(@(?:tcp|unix)\()`, "$1"+Mask+"$2"),

		// A parameter in a URL.
		newRule(`(?i)([?&](?:\w*key|sig|[\w-]*signature|[\w-]*credential|code|pw)=)[^\s"'&\\]+`, "$1"+Mask),

		// An Authorization header, and the kubelet's --manifest-url-header.
		newRule(`(?i)\b(Bearer|Basic) [\w.~+/=-]{12,}`, "$1 "+Mask),
		newRule(`(?i)(\bAuthorization\\?"?[:=] ?\[?\\?"?(?:Bearer|Basic|token|Digest|ApiKey) )[^\s"'\\]+`, "$1"+Mask),
		newRule(`(url-header[= ]["']?[\w-]+: ?)[^\s"'\\]+`, "$1"+Mask),

		// The value of a setting: in quotes, after "=" as in a flag, or as the rest of a line in a file.
		newRule(`(?i)(`+secretName+`\\?["']?[ \t]*[=:][ \t]*\\?["'])[^"'\n]+`, "$1"+Mask),
		newRule(`(?i)(\b(?:pass|auth)=["']?)[^\s"',&]{6,}`, "$1"+Mask),
		newRule(`(?i)(`+secretName+`=)[^\s"',&\\]+`, "$1"+Mask),
		newRule(`(_(?:KEY|PWD|PW)=\\?["']?)[^\s"',&\\/][^\s"',&\\]*`, "$1"+Mask),
		newRule(`(?im)^([-+ \t]*(?:[\w.-]*`+secretName+`|auth)[ \t]*[=:][ \t]+)\S[^\r\n]*`, "$1"+Mask),

		// The same within a line: as the word after a flag, after a colon, and in a map as Go prints it.
		newRule(`(?i)((?:^|[\s"'\[])--?[\w-]*`+secretName+` +\\?["']?)[^\s"'\\-][^\s"'\\]*`, "$1"+Mask),
		newRule(`(?i)(`+passwordName+`\\?"?: ?)[^\s"'\\]+`, "$1"+Mask),
		newRule(`(?i)(`+secretName+`:)[^\s"'\\:]+([\s\]}]|$)`, "$1"+Mask+"$2"),
		// "token: " is also how an error goes on, so here the value must have a digit.
		newRule(`(?i)(`+secretName+`: )[\w+/=.-]*(?:[a-z][\w+/=.-]{3,}\d|\d[\w+/=.-]{3,}[a-z])[\w+/=.-]*`, "$1"+Mask),
		newRule(`(\b(?:mysql|mariadb|sshpass)\w* (?:[^\n]*? )?-p ?)[^\s"'\\]+`, "$1"+Mask),
	}
})

// rule replaces what a pattern matches.
type rule struct {
	mayMatch    prefilter
	pattern     func() *regexp.Regexp // compiled on first use, which for most rules never comes
	replacement string
}

func newRule(pattern, replacement string) rule {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		panic(err) // the patterns are constants
	}
	return rule{
		mayMatch:    prefilterFor(parsed),
		pattern:     sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) }),
		replacement: replacement,
	}
}

// prefilter takes text that has been through foldCase, and returns false only if a pattern cannot
// match it. It is far cheaper than the pattern, and every log line is redacted.
type prefilter func(folded string) bool

// prefilterFor requires the literal text that every match contains. It is derived from the pattern,
// so that a change to a pattern cannot leave its prefilter too strict, which would leak a secret.
func prefilterFor(re *syntax.Regexp) prefilter {
	var parts []prefilter
	for _, sub := range re.Sub {
		parts = append(parts, prefilterFor(sub))
	}
	switch re.Op {
	case syntax.OpLiteral:
		literal := foldCase(string(re.Rune))
		return func(folded string) bool { return strings.Contains(folded, literal) }
	case syntax.OpConcat, syntax.OpCapture:
		return func(folded string) bool {
			return !slices.ContainsFunc(parts, func(mayMatch prefilter) bool { return !mayMatch(folded) })
		}
	case syntax.OpAlternate:
		return func(folded string) bool {
			return slices.ContainsFunc(parts, func(mayMatch prefilter) bool { return mayMatch(folded) })
		}
	default:
		return func(string) bool { return true }
	}
}

// foldCase gives one spelling to the letters that (?i) takes as equal. strings.ToLower would miss
// the long s, U+017F.
func foldCase(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}
