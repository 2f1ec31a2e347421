// Package logs picks the notable lines out of the logs of Kubernetes, etcd, containerd and CoreDNS.
package logs

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/rootfs"
)

const (
	// tailBytes is how much is read from the end of a container's log.
	tailBytes = 96 << 10
	// keptLines bounds the notable lines of a log. Fatal lines may take as many again.
	keptLines = 30
)

// Container reads the end of a container's log file, in the CRI format or in Docker's.
func Container(fs rootfs.FS, path string) facts.Log {
	handle, file := fs.Open(path)
	if !file.OK() {
		return facts.Log{}
	}
	defer handle.Close()
	start := max(0, file.Size-tailBytes)
	tail, _ := io.ReadAll(io.NewSectionReader(handle, start, tailBytes))
	return Notable(path, criLines(string(tail)))
}

// criLines parses lines of the form "TIME STREAM TAG TEXT". It skips others, such as a first line
// that was cut.
func criLines(text string) []facts.LogLine {
	var lines []facts.LogLine
	for line := range strings.Lines(text) {
		if entry, isDockers := dockerLine(line); isDockers {
			lines = append(lines, entry)
			continue
		}
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		if when, err := time.Parse(time.RFC3339Nano, fields[0]); err == nil {
			lines = append(lines, facts.LogLine{Time: when.UTC(), Text: fields[3]})
		}
	}
	return lines
}

// dockerLine parses a line of Docker's json-file driver, to whose files cri-dockerd links.
func dockerLine(line string) (facts.LogLine, bool) {
	var entry struct {
		Log  string
		Time time.Time
	}
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &entry) != nil {
		return facts.LogLine{}, false
	}
	return facts.LogLine{Time: entry.Time.UTC(), Text: entry.Log}, !entry.Time.IsZero()
}

// Notable keeps the latest of each kind of warning, error and plain line, without secrets.
func Notable(source string, lines []facts.LogLine) facts.Log {
	lines = joinKlogValues(lines)
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.Text
	}
	maskKeys(texts)

	log := facts.Log{Source: source}
	seen := map[string]bool{}
	for i, line := range slices.Backward(lines) {
		line.Level, line.Text = classify(strings.TrimRight(texts[i], "\r\n"))
		if line.Level == "" {
			continue
		}
		limit := keptLines
		if line.Level == facts.LogFatal {
			limit = 2 * keptLines
		}
		kind := withoutDigits(line.Text) // repeats differ in times, ports and counters
		if seen[kind] || len(log.Lines) >= limit {
			continue
		}
		seen[kind] = true
		line.Text = redact.Line(line.Text)
		log.Lines = append(log.Lines, line)
	}
	slices.Reverse(log.Lines)
	return log
}

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, text)
}

// joinKlogValues puts a value that klog spread over several lines, between "=<" and " >", back on one.
func joinKlogValues(lines []facts.LogLine) []facts.LogLine {
	const maxLength = 4 << 10
	var joined []facts.LogLine
	inValue := false
	for _, line := range lines {
		text := strings.TrimRight(line.Text, "\r\n")
		if inValue && hasAnyPrefix(text, "\t", " ", ">") {
			text = strings.TrimSpace(text)
			inValue = !strings.HasPrefix(text, ">")
			last := &joined[len(joined)-1]
			if inValue && len(last.Text) < maxLength {
				last.Text += text + " "
			}
			continue
		}
		line.Text, inValue = strings.CutSuffix(text, "=<")
		if inValue {
			line.Text += "="
		}
		joined = append(joined, line)
	}
	return joined
}

// Tail keeps the last lines of a program whose format is not known, and any fatal line before them.
func Tail(source, text string) facts.Log {
	const kept = 5
	log := facts.Log{Source: source}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	maskKeys(lines)
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	for i, line := range lines {
		level, message := classify(line)
		if level == "" {
			level, message = facts.LogPlain, line
		}
		if level == facts.LogFatal || i >= len(lines)-kept {
			log.Lines = append(log.Lines, facts.LogLine{Level: level, Text: redact.Line(message)})
		}
	}
	return log
}

// Errors is Notable for a log without times.
func Errors(source, text string) facts.Log {
	var lines []facts.LogLine
	for line := range strings.Lines(text) {
		lines = append(lines, facts.LogLine{Text: line})
	}
	return Notable(source, lines)
}
