package check

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func Pass(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Pass, subject, format, args...)
}

func Warn(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Warn, subject, format, args...)
}

func Fail(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Fail, subject, format, args...)
}

func Skip(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Skip, subject, format, args...)
}

func Unknown(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Unknown, subject, format, args...)
}

// FailIf fails when something is broken now, and warns otherwise.
func FailIf(broken bool, subject, format string, args ...any) finding.Finding {
	if broken {
		return Fail(subject, format, args...)
	}
	return Warn(subject, format, args...)
}

func Single(f finding.Finding) []finding.Finding { return []finding.Finding{f} }

func OrDefault(findings []finding.Finding, otherwise finding.Finding) []finding.Finding {
	if len(findings) == 0 {
		return Single(otherwise)
	}
	return findings
}

// UnknownFile is the finding about something on the machine that could not be looked at.
func UnknownFile(subject string, outcome facts.Outcome) finding.Finding {
	f := Unknown(subject, "Could not read %s: %s", subject, cmp.Or(outcome.Error, "it did not answer in time"))
	if outcome.State == facts.Denied || outcome.State == facts.NotCollected {
		return f.Because(finding.Any(checkid.HostAccess))
	}
	return f
}

// FileEvidence is the evidence of what is wrong with a file.
func FileEvidence(file facts.File) finding.Evidence {
	if file.State == facts.Absent && file.Link == "" {
		file.Error = "does not exist"
	}
	return finding.Evidence{Source: file.Path, Line: file.ErrorLine, Detail: file.Error}
}

// DescribeFileError words a file's trouble for a summary.
func DescribeFileError(file facts.File) string {
	switch file.State {
	case facts.Absent:
		return "is missing"
	case facts.Invalid:
		return "is not valid"
	}
	return "cannot be read"
}

func CountOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func Pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// JoinNames names the first few of any number of things.
func JoinNames(names []string) string {
	const shown = 5
	switch last := len(names) - 1; {
	case last < 1:
		return strings.Join(names, "")
	case last > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	default:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
}

func Capitalize(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func FormatDuration(d time.Duration) string {
	switch d = d.Abs(); {
	case d < 2*time.Minute:
		return CountOf(int(d.Seconds()), "second")
	case d < 2*time.Hour:
		return CountOf(int(d.Minutes()), "minute")
	case d < 48*time.Hour:
		return CountOf(int(d.Hours()), "hour")
	}
	return CountOf(int(d.Hours()/24), "day")
}

func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func FormatBytes(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

// DisplayName is how a sentence names a component, or another user of a kubeconfig.
func DisplayName(consumer string) string {
	return cmp.Or(map[string]string{
		facts.APIServer: "the API server", facts.Scheduler: "the scheduler", facts.ControllerManager: "the controller-manager",
		facts.KubeletName: "the kubelet", facts.Admin: "admin.conf", facts.SuperAdmin: "super-admin.conf",
	}[consumer], consumer)
}

// CapitalizedName is called, at the start of a sentence.
func CapitalizedName(consumer string) string {
	return strings.Replace(DisplayName(consumer), "the ", "The ", 1)
}
