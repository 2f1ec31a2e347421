package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/redact"
)

// A terminal that reports fewer than minColumns, often 0, is taken to have defaultColumns.
const (
	minColumns     = 40
	defaultColumns = 80
)

// eraseLine moves the cursor to the start of the line, and clears it.
const eraseLine = "\r\x1b[K"

// columns returns the width of a terminal, or 0 for anything else.
func columns(file *os.File) int {
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	if width < minColumns {
		return defaultColumns
	}
	return width
}

// supportsEscapes reports whether the file is a terminal that understands escape sequences.
func supportsEscapes(file *os.File) bool { return columns(file) > 0 && os.Getenv("TERM") != "dumb" }

func (a *app) style() report.Style {
	return report.Style{
		Width:   columns(os.Stdout),
		Color:   supportsEscapes(os.Stdout) && os.Getenv("NO_COLOR") == "",
		Verbose: a.verbose,
	}
}

// status shows what is being waited for: in place on a terminal, else as a line whenever it changes.
type status struct {
	app   *app
	shown string
}

func (s *status) show(text string) {
	text = redact.Printable(text)
	if text == s.shown {
		return
	}
	s.shown = text
	if supportsEscapes(os.Stderr) {
		// A line that wraps could not be erased.
		_, _ = fmt.Fprintf(s.app.err, "%s%.*s", eraseLine, columns(os.Stderr)-1, text)
	} else if text != "" {
		s.app.say(text)
	}
}

func (s *status) clear() { s.show("") }

// waitingFor names the collectors, or the node, that have not finished. It writes only to a terminal.
func (s *status) waitingFor(names []string) {
	if columns(os.Stderr) > 0 && len(names) > 0 {
		s.show("Waiting for " + strings.Join(names, ", "))
	}
}

// interactive reports whether there is a terminal to answer questions.
func interactive() bool { return columns(os.Stdin) > 0 }

// confirm asks a question. Anything but yes, an interrupt too, means no.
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
