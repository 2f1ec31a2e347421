// Package facts holds the snapshot: plain data about a node and its cluster, with no secrets.
// It does no I/O.
package facts

import (
	"io/fs"
	"time"
)

// State says how a reading went. The zero value means that it was not attempted.
type State string

// The ways in which a reading can end.
const (
	NotCollected State = ""
	OK           State = "ok"
	Absent       State = "absent"
	Denied       State = "denied"
	Invalid      State = "invalid" // read, but its owner would reject it
	TimedOut     State = "timeout"
	Failed       State = "failed"
)

// Outcome is the result of one reading, apart from its value.
type Outcome struct {
	State     State  `json:"state,omitzero"`
	Error     string `json:"error,omitzero"`
	ErrorLine int    `json:"errorLine,omitzero"`
}

// OK reports whether the reading succeeded.
func (o Outcome) OK() bool { return o.State == OK }

// Exists reports whether something is there, readable or not.
func (o Outcome) Exists() bool { return o.State != Absent && o.State != NotCollected }

// Fact is a value, or the reason why there is none.
type Fact[T any] struct {
	Outcome
	Value T `json:"value,omitzero"`
}

// Known wraps a value that was read.
func Known[T any](value T) Fact[T] { return Fact[T]{Outcome: Outcome{State: OK}, Value: value} }

// Missing wraps the reason why a value could not be read.
func Missing[T any](outcome Outcome) Fact[T] { return Fact[T]{Outcome: outcome} }

// File is a path, with how reading and parsing it went.
type File struct {
	Outcome
	Path     string      `json:"path,omitzero"`
	Link     string      `json:"link,omitzero"` // where the path leads, if it is a symlink
	Mode     fs.FileMode `json:"mode,omitzero"`
	UID      int         `json:"uid,omitzero"`
	Size     int64       `json:"size,omitzero"`
	Modified time.Time   `json:"modified,omitzero"`
	Changed  time.Time   `json:"changed,omitzero"` // also moves when an older file is renamed into place
}

// Setting is a value and the place that sets it. A built-in default has no Source.
type Setting struct {
	Name   string `json:"name,omitzero"`
	Value  string `json:"value,omitzero"`
	Source string `json:"source,omitzero"`
	Line   int    `json:"line,omitzero"`
}

// Settings are in the order in which their owner applies them, so the last of a name wins.
type Settings []Setting

// Get returns the setting in effect.
func (s Settings) Get(name string) (Setting, bool) {
	for i := len(s) - 1; i >= 0; i-- {
		if s[i].Name == name {
			return s[i], true
		}
	}
	return Setting{}, false
}

// Value returns the value in effect, or "".
func (s Settings) Value(name string) string {
	setting, _ := s.Get(name)
	return setting.Value
}

// Log holds the notable lines of one run of a program, oldest first, without repeats.
type Log struct {
	Source string    `json:"source,omitzero"`
	Lines  []LogLine `json:"lines,omitzero"`
}

// LogLine is one line of a Log.
type LogLine struct {
	Time  time.Time `json:"time,omitzero"`
	Level LogLevel  `json:"level,omitzero"`
	Text  string    `json:"text,omitzero"`
}

// LogLevel ranks a line. Plain is output that bypassed the program's logger, as dying words often do.
type LogLevel string

// The levels of a notable line.
const (
	LogWarning LogLevel = "warning"
	LogError   LogLevel = "error"
	LogFatal   LogLevel = "fatal"
	LogPlain   LogLevel = "plain"
)

// Result is how far a connection got.
type Result string

// The ends of a Probe. The zero value means that it was not tried.
const (
	NotProbed          Result = ""
	Reached            Result = "ok"
	NoSuchHost         Result = "dns"
	Refused            Result = "refused"
	Unreachable        Result = "unreachable"
	Timeout            Result = "timeout"
	UnknownCA          Result = "unknown-ca"
	WrongName          Result = "wrong-name"
	CertificateExpired Result = "certificate-dates"
	Unauthorized       Result = "unauthorized"
	Unhealthy          Result = "unhealthy"
	Broken             Result = "failed"
)

// Probe is one attempt to use a network service.
type Probe struct {
	Target string       `json:"target,omitzero"`
	Result Result       `json:"result,omitzero"`
	Detail string       `json:"detail,omitzero"`
	Peer   *Certificate `json:"peer,omitzero"` // what the server presented, when TLS failed
}

// OK reports whether the service worked.
func (p Probe) OK() bool { return p.Result == Reached }

// Failed reports whether the probe was tried and did not work.
func (p Probe) Failed() bool { return p.Result != Reached && p.Result != NotProbed }

// NoAnswer reports whether nothing spoke at the other end.
func (p Probe) NoAnswer() bool {
	return p.Result == NoSuchHost || p.Result == Refused || p.Result == Unreachable || p.Result == Timeout || p.Result == Broken
}
