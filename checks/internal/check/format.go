package check

import (
	"fmt"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// DescribeFileError says what is wrong with a file, in words that follow its name in a summary.
func DescribeFileError(file facts.File) string {
	switch file.State {
	case facts.Absent:
		return "is missing"
	case facts.Invalid:
		return "is not valid"
	default:
		return "cannot be read"
	}
}

// CountOf returns a number with a regular noun: "1 pod", "2 pods".
func CountOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// JoinNames lists names for a sentence: "a, b and c". A long list ends in "and N more".
func JoinNames(names []string) string {
	const shown = 5
	return finding.Join(names, shown)
}

// Capitalize makes the first letter of an ASCII text upper case.
func Capitalize(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// FormatDuration rounds a duration down to one unit, and drops its sign: "90 seconds", "3 days".
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	d = d.Abs()
	switch {
	case d < 2*time.Minute:
		return CountOf(int(d/time.Second), "second")
	case d < 2*time.Hour:
		return CountOf(int(d/time.Minute), "minute")
	case d < 2*day:
		return CountOf(int(d/time.Hour), "hour")
	default:
		return CountOf(int(d/day), "day")
	}
}

// FormatTime uses UTC, so that a snapshot reads the same wherever it is replayed.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// FormatBytes returns a size in MiB or GiB.
func FormatBytes(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

// DisplayName returns how a sentence names a component, or another client with a kubeconfig.
func DisplayName(client string) string {
	switch client {
	case facts.APIServer:
		return "the API server"
	case facts.Scheduler:
		return "the scheduler"
	case facts.ControllerManager:
		return "the controller-manager"
	case facts.KubeletName:
		return "the kubelet"
	case facts.Admin:
		return "admin.conf"
	case facts.SuperAdmin:
		return "super-admin.conf"
	default:
		return client
	}
}

// CapitalizedName is DisplayName for the start of a sentence. Names such as etcd and admin.conf keep their case.
func CapitalizedName(client string) string {
	return strings.Replace(DisplayName(client), "the ", "The ", 1)
}

// Rejoin ends a sentence that tells the user to join a worker anew. Where the machine has etcd's manifest or data,
// that whole sentence is replaced.
const Rejoin = "run `kubeadm reset` on this worker, and join it again."
