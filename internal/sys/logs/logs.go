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
	tailBytes = 96 << 10
	keptLines = 30
)

// Container reads the end of a container's log file, in the CRI format.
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

func criLines(text string) []facts.LogLine {
	var lines []facts.LogLine
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
			if when, err := time.Parse(time.RFC3339Nano, fields[0]); err == nil {
				lines = append(lines, facts.LogLine{Time: when.UTC(), Text: fields[3]})
			}
		}
	}
	return lines
}

// Notable keeps the latest of each kind of warning, error and plain line, without secrets.
func Notable(source string, lines []facts.LogLine) facts.Log {
	log := facts.Log{Source: source}
	seen := map[string]bool{}
	lines = joined(lines)
	maskKeys(len(lines), func(i int) *string { return &lines[i].Text })
	for _, line := range slices.Backward(lines) {
		if line.Level, line.Text = classify(strings.TrimRight(line.Text, "\r\n")); line.Level == "" {
			continue
		}
		kind := strings.Map(func(r rune) rune {
			if r >= '0' && r <= '9' {
				return -1
			}
			return r
		}, line.Text)
		if seen[kind] || len(log.Lines) >= keptLines && line.Level != facts.LogFatal || len(log.Lines) >= 2*keptLines {
			continue
		}
		seen[kind] = true
		line.Text = redact.Line(line.Text)
		log.Lines = append(log.Lines, line)
	}
	slices.Reverse(log.Lines)
	return log
}

// maskKeys empties each line that is the inside of a private key, or masks its end if a logger has
// put something before it. A tail may lack the key's first line, so the shape counts too.
func maskKeys(count int, line func(int) *string) {
	const base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
	const marker = "PRIVATE KEY-----"
	open := false
	for i := range count {
		text := strings.TrimSpace(*line(i))
		if strings.Contains(text, marker) {
			open = strings.LastIndex(text, "-----BEGIN") > strings.LastIndex(text, "-----END")
			continue
		}
		prefix := strings.TrimRight(text, base64)
		word := text[len(prefix):]
		full := len(word) >= 64 && len(word) <= 76 && word != strings.ToLower(word) && word != strings.ToUpper(word) // no digest in hex
		last := i+1 < count && strings.Contains(*line(i + 1), marker) && !strings.Contains(*line(i + 1), "-----BEGIN")
		switch {
		case prefix == "" && (open || full || last):
			*line(i) = ""
		case word != "" && (full || last):
			*line(i) = (*line(i))[:strings.LastIndex(*line(i), word)] + redact.Mask
		}
	}
}

// joined puts a value that klog spread over several lines, between "=<" and " >", back on one.
func joined(lines []facts.LogLine) []facts.LogLine {
	const longest = 4 << 10
	var whole []facts.LogLine
	open := false
	for _, line := range lines {
		text := strings.TrimRight(line.Text, "\r\n")
		if continues := text != "" && (text[0] == '\t' || text[0] == ' ' || text[0] == '>'); open && continues {
			last := &whole[len(whole)-1]
			if open = !strings.HasPrefix(strings.TrimSpace(text), ">"); open && len(last.Text) < longest {
				last.Text += strings.TrimSpace(text) + " "
			}
			continue
		}
		if line.Text, open = strings.CutSuffix(text, "=<"); open {
			line.Text += "="
		}
		whole = append(whole, line)
	}
	return whole
}

func classify(text string) (facts.LogLevel, string) {
	switch {
	case strings.TrimSpace(text) == "", isFiller(text):
		return "", ""
	case len(text) > 30 && strings.Contains("IWEF", text[:1]) && text[5] == ' ' && text[8] == ':': // klog
		_, message, _ := strings.Cut(text, "] ")
		if text[0] == 'E' && strings.HasPrefix(message, `"command failed"`) {
			return facts.LogFatal, message
		}
		return level(text[:1]), message
	case text[0] == '{':
		return classifyJSON(text)
	case strings.HasPrefix(text, "time="):
		_, rest, _ := strings.Cut(text, " level=")
		name, message, _ := strings.Cut(rest, " ")
		return level(name), strings.TrimPrefix(message, "msg=")
	case text[0] == '[' && strings.Contains(text, "] "):
		name, message, _ := strings.Cut(text[1:], "] ")
		return level(name), message
	case strings.HasPrefix(text, "Error: "), strings.HasPrefix(text, "panic: "), strings.HasPrefix(text, "fatal error: "),
		strings.HasPrefix(text, "flag provided but not defined"):
		return facts.LogFatal, text
	}
	return facts.LogPlain, text
}

// isFiller recognises usage text, stack traces and deprecation notices.
func isFiller(text string) bool {
	return text[0] == ' ' || text[0] == '\t' || strings.HasSuffix(text, ":") || strings.HasPrefix(text, "Flag --") ||
		strings.HasPrefix(text, "created by ") || strings.HasSuffix(text, ")") && !strings.Contains(strings.SplitN(text, "(", 2)[0], " ")
}

func classifyJSON(text string) (facts.LogLevel, string) {
	if strings.HasPrefix(text, `{"level":"info"`) {
		return "", ""
	}
	var entry struct{ Level, Msg, Error, Err string }
	if json.Unmarshal([]byte(text), &entry) != nil {
		return facts.LogPlain, text
	}
	if entry.Level == "" && entry.Err != "" { // Kubernetes' JSON format has no level
		entry.Level = "error"
	}
	return level(entry.Level), strings.TrimSuffix(entry.Msg+": "+entry.Error+entry.Err, ": ")
}

func level(name string) facts.LogLevel {
	switch strings.ToLower(name) {
	case "w", "warn", "warning":
		return facts.LogWarning
	case "e", "error":
		return facts.LogError
	case "f", "fatal", "panic":
		return facts.LogFatal
	}
	return ""
}

// Tail keeps the last lines of a program whose format is not known, and any fatal line before them.
func Tail(source, text string) facts.Log {
	const kept = 5
	log := facts.Log{Source: source}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	maskKeys(len(lines), func(i int) *string { return &lines[i] })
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
