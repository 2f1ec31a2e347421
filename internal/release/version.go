package release

import (
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/version"
)

// Major returns the major number of a version such as v1.34.3, or 0 if it is not a version.
func Major(text string) int { return int(parse(text).Major()) }

// Minor returns the minor number of a version such as v1.34.3, or 0 if it is not a version.
func Minor(text string) int { return int(parse(text).Minor()) }

// parse ignores what distributions append (1.7.24~ds1) and what kubeadm's labels put in front (stable-1.34).
func parse(text string) *version.Version {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return !unicode.IsDigit(r) })
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return version.MajorMinor(0, 0)
	}
	return parsed
}
