// Package conf parses configuration files as their owners do, keeping line numbers, and edits
// them by changing only the bytes that must change. It does no I/O.
package conf

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

const bom = "\xef\xbb\xbf"

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// isComment recognizes a comment in systemd's formats. The line must be trimmed.
func isComment(line string) bool {
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
}

// HasBOM reports whether a file starts with a byte order mark.
func HasBOM(data []byte) bool { return bytes.HasPrefix(data, []byte(bom)) }

// Lines yields each line with its number, without its line feed.
func Lines(data []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range bytes.Lines(data) {
			number++
			if !yield(number, strings.TrimSuffix(string(line), "\n")) {
				return
			}
		}
	}
}

// Invalid turns a parser's error into an outcome, with the line if the message names one.
func Invalid(err error) facts.Outcome {
	message := err.Error()
	// Kubernetes decodes YAML by way of JSON, which says nothing to the author of the file.
	wrappers := []string{
		"error converting YAML to JSON: ", "error unmarshaling JSON: ", "while decoding JSON: ", "json: ",
	}
	for _, wrapper := range wrappers {
		message = strings.ReplaceAll(message, wrapper, "")
	}
	outcome := facts.Outcome{State: facts.Invalid, Error: redact.Line(message)}
	if match := regexp.MustCompile(`\bline (\d+)`).FindStringSubmatch(message); match != nil {
		outcome.ErrorLine, _ = strconv.Atoi(match[1])
	}
	return outcome
}

// LineAt returns the number of the line that holds a byte offset.
func LineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

// newline returns the line end that a file uses.
func newline(data []byte) string {
	if bytes.Contains(data, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

// lineSpan returns where a line starts and where the next one does.
func lineSpan(data []byte, number int) (start, next int) {
	for line := range bytes.Lines(data) {
		number--
		if number == 0 {
			return start, start + len(line)
		}
		start += len(line)
	}
	return len(data), len(data)
}

// lineStart returns where the line that holds an offset starts, after any BOM.
func lineStart(data []byte, at int) int {
	start := bytes.LastIndexByte(data[:at], '\n') + 1
	if start == 0 && HasBOM(data[:at]) {
		return len(bom)
	}
	return start
}

// lineEnd returns where the line that holds an offset ends, before its line end.
func lineEnd(data []byte, at int) int {
	if length := bytes.IndexAny(data[at:], "\r\n"); length >= 0 {
		return at + length
	}
	return len(data)
}

// skip returns the first offset from at on that has none of the characters.
func skip(data []byte, at int, characters string) int {
	return len(data) - len(bytes.TrimLeft(data[min(at, len(data)):], characters))
}

// withoutLines removes the lines that the bytes from start to end are on.
func withoutLines(data []byte, start, end int) []byte {
	_, next := lineSpan(data, LineAt(data, end))
	return splice(data, lineStart(data, start), next, "")
}

// splice returns a copy with text in the place of the bytes from start to end.
func splice(data []byte, start, end int, text string) []byte {
	return slices.Concat(data[:start], []byte(text), data[end:])
}

// InsertLines adds lines after the given one (0 for the top), with the file's own line ends.
func InsertLines(data []byte, after int, lines ...string) []byte {
	eol := newline(data)
	at := len(data) - len(bytes.TrimPrefix(data, []byte(bom)))
	if after > 0 {
		_, at = lineSpan(data, after)
		// A file without a final newline stays without one.
		if at == len(data) && at > 0 && data[at-1] != '\n' {
			return splice(data, at, at, eol+strings.Join(lines, eol))
		}
	}
	return splice(data, at, at, strings.Join(lines, eol)+eol)
}

// AppendLines adds lines at the end of a file.
func AppendLines(data []byte, lines ...string) []byte {
	return InsertLines(data, LineAt(data, len(data)), lines...)
}

// EditLine passes one line, without its line end, through edit.
func EditLine(data []byte, number int, edit func(string) string) []byte {
	start, next := lineSpan(data, number)
	line := strings.TrimRight(string(data[start:next]), "\r\n")
	return splice(data, start, start+len(line), edit(line))
}

func indentOf(data []byte, number int) string {
	start, next := lineSpan(data, number)
	line := string(data[start:next])
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
