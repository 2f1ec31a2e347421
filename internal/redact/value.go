package redact

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// tagKey is never stored, so a tag cannot be used to test a guess.
var tagKey = sync.OnceValue(rand.Text)

var (
	hiddenValue = lazy(`^\[hidden(:[0-9a-f]{8})?\]$`)
	nameWord    = lazy(`[A-Z]?[a-z]+|[A-Z]+`)
	plainName   = lazy(`^[A-Za-z_*][\w./*\[\]-]{0,127}$`)
	number      = lazy(`^-?\d+(\.\d+)?(e\+?\d+)?([kKMGT]i?|m|%)?$`)
	duration    = lazy(`^(\d{1,5}(\.\d+)?(ns|us|ms|s|m|h))+$`)
	// A random secret in base64 may start with a slash, but is not all in lower case.
	absolutePath = lazy(`^-?(unix://)?/((etc|var|run|usr|opt|srv|dev|home|root|mnt|tmp)/[\w.@+/-]*|[a-z0-9._/-]*)$`)
	// A name such as master.internalservices has the form of a bootstrap token.
	hostList     = lazy(`^((([\w.-]+=)?https?://)?[a-z0-9.*-]+(:\d+)?(,|$))+$`)
	secretEnding = lazy(`(?i)` + secretName + `$`)
	// A path does not start as a connection string does.
	leadingAssignment = lazy(`^[\w.-]+=`)
	loginOrQuery      = lazy(`[^\s,/=]+:[^\s,/]*@|\?\S+`)
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Hide masks a value whole. Within one run of kdoctor, equal values get equal masks and others do not.
func Hide(value string) string {
	if value == "" || hiddenValue().MatchString(value) {
		return value
	}
	return "[hidden:" + Digest([]byte(value))[:8] + "]"
}

// Digest tells equal data from different data within one run of kdoctor, and cannot be used to test a guess.
func Digest(data []byte) string {
	mac := hmac.New(sha256.New, []byte(tagKey()))
	mac.Write(data)
	return fmt.Sprintf("%.8x", mac.Sum(nil))
}

// Value returns the value of a flag, a variable or a key if it is known to be harmless, and else its mask.
func Value(name, value string) string {
	switch {
	case isBoolean(value), variable().MatchString(value):
		return value
	case namesASecret(name):
		return Hide(value)
	case duration().MatchString(value), absolutePath().MatchString(value), isAddressList(value):
		return value
	case isHarmlessName(name) && hostList().MatchString(value):
		return value
	case isHarmlessName(name), measureWords()[lastWord(name)]:
		return harmlessText(value)
	case endsInPathWord(name) && !leadingAssignment().MatchString(value):
		return harmlessText(value)
	case number().MatchString(value) && measuresSomething(name):
		return value
	}
	return Hide(value)
}

// ByShape is Value for a program whose names mean nothing to kdoctor. It is applied after Value.
func ByShape(value string) string {
	if number().MatchString(value) {
		return value
	}
	return Value("", value)
}

// Name returns the name of a flag or a key, or its mask if it does not look like a name.
func Name(name string) string {
	if plainName().MatchString(name) {
		return Secrets(name)
	}
	return Hide(name)
}

// FlagName is Name for a flag. One that was written as a single word with its value still shows that mistake.
func FlagName(name string) string {
	if flag, value, found := strings.Cut(name, " "); found {
		return Name(flag) + " " + Value(flag, value)
	}
	return Name(name)
}

// harmlessText masks what even a harmless setting can carry: a login, a query, or a whole document.
func harmlessText(value string) string {
	if strings.ContainsAny(strings.ReplaceAll(strings.TrimSpace(value), "${", ""), "{\n") {
		return Hide(value)
	}
	value = Secrets(value)
	if strings.Contains(value, "@sha256:") { // an image, whose tag and digest look like a login
		return value
	}
	return loginOrQuery().ReplaceAllStringFunc(value, func(match string) string {
		if match[0] == '?' {
			return "?" + Mask
		}
		return Mask + "@"
	})
}

func isBoolean(value string) bool {
	return slices.Contains([]string{"", "true", "false", "t", "f", "0", "1", "yes", "no", "on", "off", "null"},
		strings.ToLower(value))
}

// isAddressList accepts addresses, CIDRs and addresses with a port, with commas between them.
func isAddressList(value string) bool {
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(item), "https://"), "http://")
		_, addrErr := netip.ParseAddr(item)
		_, prefixErr := netip.ParsePrefix(item)
		_, portErr := netip.ParseAddrPort(item)
		if addrErr != nil && prefixErr != nil && portErr != nil {
			return false
		}
	}
	return true
}

// isHarmlessName ignores case, dashes and underscores, so that one entry serves a flag and its config key.
// Of a dotted name, the first or the last part decides.
func isHarmlessName(name string) bool {
	parts := strings.Split(foldName(name), ".")
	return harmlessNames()[parts[len(parts)-1]] || (len(parts) > 1 && harmlessSections()[parts[0]])
}

// namesASecret leaves out a private key, since such a flag names the key's file.
func namesASecret(name string) bool {
	name = strings.ReplaceAll(name, ".", "-")
	return secretEnding().MatchString(name) && !strings.HasSuffix(foldName(name), "privatekey")
}

func endsInPathWord(name string) bool { return pathWords()[lastWord(name)] }

func lastWord(name string) string {
	words := nameWord().FindAllString(name, -1)
	if len(words) == 0 {
		return ""
	}
	return strings.ToLower(words[len(words)-1])
}

func measuresSomething(name string) bool {
	return slices.ContainsFunc(nameWord().FindAllString(name, -1), func(word string) bool {
		return measureWords()[strings.ToLower(word)]
	})
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

func foldName(name string) string { return withoutSeparators.Replace(strings.ToLower(name)) }

var bootstrapTokenID = lazy(`^[a-z0-9]{6}\.`)

// TokenID returns the public part of a bootstrap token. If a typo hides where that part ends, it returns Mask.
func TokenID(token string) string {
	if id := bootstrapTokenID().FindString(token); id != "" || token == "" {
		return strings.TrimSuffix(id, ".")
	}
	return Mask
}
