// Package facts defines the snapshot: plain data about a node and its cluster, with no secrets.
// It does no I/O.
package facts

import (
	"io/fs"
	"strconv"
	"strings"
	"time"
)

// State says how collecting a fact went. The zero value means that it was not attempted.
type State string

// The states of a fact.
const (
	NotCollected State = ""
	OK           State = "ok"
	Absent       State = "absent"
	Denied       State = "denied"
	Invalid      State = "invalid" // read, but the program that uses it would reject it
	TimedOut     State = "timeout"
	Failed       State = "failed"
)

// Outcome is the result of collecting one fact, apart from its value.
type Outcome struct {
	State     State  `json:"state,omitzero"`
	Error     string `json:"error,omitzero"`
	ErrorLine int    `json:"errorLine,omitzero"`
}

// OK reports whether the fact was collected.
func (o Outcome) OK() bool { return o.State == OK }

// Exists reports whether something is there, readable or not.
func (o Outcome) Exists() bool { return o.State != Absent && o.State != NotCollected }

// Unread reports whether kdoctor could not look. Unlike Absent, Invalid and Failed, that says nothing about the thing.
func (o Outcome) Unread() bool {
	return o.State == Denied || o.State == TimedOut || o.State == NotCollected
}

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

// IsTrue reports whether the value is true in any spelling that a flag accepts, such as True or 1.
func (s Setting) IsTrue() bool {
	value, _ := strconv.ParseBool(s.Value)
	return value
}

// IsFalse is IsTrue for false. A setting that is absent is neither.
func (s Setting) IsFalse() bool {
	value, err := strconv.ParseBool(s.Value)
	return err == nil && !value
}

// Settings are in the order in which their program applies them, so the last of a name wins.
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

// IsTrue reports whether the setting in effect is true.
func (s Settings) IsTrue(name string) bool {
	setting, _ := s.Get(name)
	return setting.IsTrue()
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

// Message returns the text without the fields and the quoting that klog wraps around an error.
func (l LogLine) Message() string {
	text := strings.TrimPrefix(l.Text, `"command failed" err=`)
	text, _, _ = strings.Cut(text, ` logger="`)
	return strings.ReplaceAll(text, `\"`, `"`)
}

// LogLevel ranks a line. Plain is output that bypassed the program's logger, as fatal errors often do.
type LogLevel string

// The levels of a notable line.
const (
	LogWarning LogLevel = "warning"
	LogError   LogLevel = "error"
	LogFatal   LogLevel = "fatal"
	LogPlain   LogLevel = "plain"
)
