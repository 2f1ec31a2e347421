package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/redact"
)

// columns returns the width of a terminal, or 0 for anything else.
func columns(file *os.File) int {
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return 0
	} else if size.Col < 40 {
		return 80
	}
	return int(size.Col)
}

func (a *app) style() report.Style {
	width := columns(os.Stdout)
	return report.Style{Width: width, Verbose: a.verbose, Color: width > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// status shows what is being waited for: in place on a terminal, else as a line whenever it changes.
type status struct {
	app   *app
	shown string
}

func (s *status) show(text string) {
	width := columns(os.Stderr)
	if text = redact.Printable(text); text == s.shown {
		return
	}
	if s.shown = text; width == 0 || os.Getenv("TERM") == "dumb" {
		if text != "" {
			s.app.say(text)
		}
		return
	}
	runes := []rune(text)
	_, _ = fmt.Fprint(s.app.err, "\r\x1b[K"+string(runes[:min(len(runes), width-1)]))
}

func (s *status) clear() { s.show("") }

// readings is for gather.Options.Waiting. It speaks only to a terminal.
func (s *status) readings(names []string) {
	if columns(os.Stderr) > 0 && len(names) > 0 {
		s.show("Waiting for " + strings.Join(names, ", "))
	}
}

func interactive() bool { return columns(os.Stdin) > 0 }

func (a *app) confirm(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(a.err, question+" [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := a.in.ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}
