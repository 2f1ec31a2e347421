package check

import (
	"fmt"
	"regexp"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/release"
)

// RemovedFlag is a flag that a program is given, but does not have.
type RemovedFlag struct {
	facts.Setting
	RemovedIn int // the minor release that removed it, or 0 if only the program's log calls it unknown
}

// RemovedFlags returns, in order and with repeats, the flags that a program does not have: those removed in its
// minor release or earlier, and the one that its fatal log line calls unknown. With minor 0, only the log counts.
func RemovedFlags(program string, flags facts.Settings, minor int, fatal facts.LogLine) []RemovedFlag {
	unknown := UnknownFlag(fatal.Text)
	var removed []RemovedFlag
	for _, flag := range flags {
		removedIn := release.FlagRemovedIn(program, flag.Name)
		goneByNow := removedIn > 0 && minor >= removedIn
		if goneByNow || flag.Name == unknown {
			removed = append(removed, RemovedFlag{Setting: flag, RemovedIn: removedIn})
		}
	}
	return removed
}

// MayBeTypo reports whether no release is known to have removed the flag. It may then be a misspelling of a flag
// that matters, so a fix that drops it must be opt-in.
func (f RemovedFlag) MayBeTypo() bool { return f.RemovedIn == 0 }

// NeedsConsent reports whether dropping the flag may change what the program does.
func (f RemovedFlag) NeedsConsent() bool { return f.MayBeTypo() || release.FlagHadEffect(f.Name) }

// Evidence points at the line that passes the flag.
func (f RemovedFlag) Evidence() []finding.Evidence {
	detail := fmt.Sprintf("--%s was removed in 1.%d", f.Name, f.RemovedIn)
	if f.MayBeTypo() {
		detail = fmt.Sprintf("--%s=%s", f.Name, f.Value)
	}
	return finding.Finding{}.SettingEvidencef(f.Setting, "%s", detail).Evidence
}

// UnknownFlag returns the flag that a log line says a program does not have, or "".
// It knows the errors of pflag and of Go's flag package.
func UnknownFlag(line string) string {
	if !strings.Contains(line, "flag") { // saves compiling the pattern for most lines
		return ""
	}
	match := regexp.MustCompile(`(?:unknown flag|flag provided but not defined): --?([\w-]+)`).FindStringSubmatch(line)
	if match == nil {
		return ""
	}
	return strings.ReplaceAll(match[1], "_", "-")
}
