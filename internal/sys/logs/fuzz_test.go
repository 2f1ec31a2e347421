package logs

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"kdoctor/internal/facts"
)

func samples() []string {
	return []string{
		"I0102 03:04:05.000001       1 a.go:1] started\n" +
			"E0102 03:04:05.000002       1 run.go:72] \"command failed\" err=<\n\tno such\n\tfile\n >\n",
		`{"level":"fatal","msg":"open","error":"denied"}` + "\r\n" + `{"ts":1,"msg":"sync","err":"timeout"}`,
		"time=\"2026-01-02T03:04:05Z\" level=warning msg=\"slow\"\n[FATAL] plugin/loop: Loop detected\n",
		"\ufeffError: unknown flag: --old\nUsage:\n  kubelet [flags]\npanic: x\nmain.main()\n",
	}
}

func linesOf(text string) (lines []facts.LogLine) {
	for line := range strings.Lines(text) {
		lines = append(lines, facts.LogLine{Time: time.Unix(int64(len(lines)), 0), Text: line})
	}
	return lines
}

func wantShowable(t *testing.T, log facts.Log) {
	t.Helper()
	for _, line := range log.Lines {
		if line.Level == "" || strings.ContainsAny(line.Text, "\r\n") || !utf8.ValidString(line.Text) {
			t.Fatalf("kept %+v", line)
		}
	}
}

func FuzzNotable(f *testing.F) {
	for _, text := range samples() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		log := Notable("", linesOf(text))
		wantShowable(t, log)
		byTime := func(a, b facts.LogLine) int { return a.Time.Compare(b.Time) }
		if len(log.Lines) > 2*keptLines || !slices.IsSortedFunc(log.Lines, byTime) {
			t.Fatalf("%q gave %+v", text, log)
		}
		if windows := Notable("", linesOf(strings.ReplaceAll(text, "\n", "\r\n"))); !slices.Equal(log.Lines, windows.Lines) {
			t.Fatalf("%q gave %+v, but with CRLF %+v", text, log, windows)
		}
		const last = "panic: the end"
		for _, log := range []facts.Log{Notable("", linesOf(text+"\n"+last)), Tail("", text+"\n"+last)} {
			wantShowable(t, log)
			if got := log.Lines[len(log.Lines)-1]; got.Text != last || got.Level != facts.LogFatal {
				t.Fatalf("after %q the last words are %+v", text, got)
			}
		}
	})
}

func FuzzSecretsInLogs(f *testing.F) {
	secrets := []string{
		"Error: bad --token=hunter2", `{"level":"error","msg":"proxy http://bob:hunter2@proxy"}`,
		"-----BEGIN EC PRIVATE KEY-----\nMHcC\nhunter2+/=\n-----END EC PRIVATE KEY-----",
	}
	for _, text := range samples() {
		for i := range secrets {
			f.Add(text, uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, before string, choice uint8) {
		text := before + "\n" + secrets[int(choice)%len(secrets)]
		for _, line := range slices.Concat(Notable("", linesOf(text)).Lines, Tail("", text).Lines) {
			if strings.Contains(line.Text, "hunter2") && !strings.Contains(before, "hunter2") {
				t.Fatalf("%q kept %q", text, line.Text)
			}
		}
	})
}

func FuzzCRILines(f *testing.F) {
	f.Add("05Z stderr F cut off\n2026-01-02T03:04:05.123456789+01:00 stderr F Error: x\r\n2026-01-02T03:04:06Z stdout P half")
	f.Fuzz(func(t *testing.T, text string) {
		lines := criLines(text + "\n2026-01-02T04:04:05+01:00 stderr F the end")
		if last := lines[len(lines)-1]; last.Text != "the end" || last.Time.Hour() != 3 {
			t.Fatalf("after %q came %+v", text, last)
		}
		for _, line := range lines[:len(lines)-1] {
			if !strings.Contains(text+"\n", " "+line.Text) || line.Time.Location() != time.UTC {
				t.Fatalf("%q gave %+v", text, line)
			}
		}
	})
}
