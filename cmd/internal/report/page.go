package report

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/redact"
)

// Style says how text is shown.
type Style struct {
	Width   int // of the terminal; without one, lines are not broken
	Color   bool
	Verbose bool
}

// Widths, in columns.
const (
	defaultWidth   = 80  // for what must be laid out even without a terminal
	maxMargin      = 100 // a tag stays near its headline on a wide terminal
	maxSourceWidth = 36  // a longer source of evidence does not move the others' details
	gutter         = 2   // the least space between two columns
)

// The parameters of ANSI's "select graphic rendition".
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
	bold   = "1"
	dim    = "2"
)

// page collects lines of text. All that it is given is made printable.
type page struct {
	Style
	strings.Builder
}

// paint makes text printable, and colors it if the style allows.
func (p *page) paint(color, text string) string {
	text = redact.Printable(text)
	if !p.Color || color == "" || text == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

func width(text string) int { return utf8.RuneCountInString(text) }

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// wrap breaks text at spaces. A word that is too long stays whole, and so does a command, so that both can be copied.
func (p *page) wrap(text string, indent int) []string {
	if p.Width == 0 {
		return []string{text}
	}
	lines := []string{""}
	for _, word := range advice.Words(text) {
		last := &lines[len(lines)-1]
		switch {
		case *last == "":
			*last = word
		case indent+width(*last)+1+width(word) <= p.Width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

// paragraph writes text behind a prefix, and further lines under its start.
func (p *page) paragraph(prefix, color, text string) {
	for i, line := range p.wrap(text, width(prefix)) {
		if i > 0 {
			prefix = spaces(width(prefix))
		}
		p.WriteString(prefix + p.paint(color, line) + "\n")
	}
}

// verbatim writes a line that must not be broken, such as a command.
func (p *page) verbatim(prefix, color, text string) {
	p.WriteString(prefix + p.paint(color, text) + "\n")
}

func (p *page) blank() { p.WriteString("\n") }

func (p *page) lineCount() int { return strings.Count(p.String(), "\n") }

// headline writes a summary behind a mark, with a tag at the right margin.
func (p *page) headline(mark, color, text, tag string) {
	const indent = 2 // the mark and a space
	lines := p.wrap(text, indent)
	p.WriteString(p.paint(color, mark) + " " + p.paint(bold, lines[0]))
	for _, line := range lines[1:] {
		p.WriteString("\n" + spaces(indent) + p.paint(bold, line))
	}

	margin := min(cmp.Or(p.Width, defaultWidth), maxMargin)
	gap := margin - indent - width(lines[len(lines)-1]) - width(tag)
	switch {
	case tag == "":
		p.blank()
	case gap >= gutter || p.Width == 0:
		p.verbatim(spaces(max(gap, gutter)), dim, tag)
	default:
		p.verbatim("\n"+spaces(margin-width(tag)), dim, tag)
	}
}

// evidence writes sources and details in two columns, as far as the sources leave room.
func (p *page) evidence(indent int, all []finding.Evidence) {
	sourceWidth := 0
	for _, evidence := range all {
		if w := width(location(evidence)); w <= maxSourceWidth {
			sourceWidth = max(sourceWidth, w)
		}
	}
	for _, evidence := range all {
		source := redact.Printable(location(evidence))
		column := indent + max(sourceWidth, width(source)) + gutter
		if p.goesBelow(source, evidence.Detail, column) {
			p.verbatim(spaces(indent), cyan, source)
			p.paragraph(spaces(indent+gutter), "", evidence.Detail)
			continue
		}
		prefix := spaces(indent) + p.paint(cyan, source) + spaces(column-indent-width(source))
		for _, line := range p.wrap(evidence.Detail, column) {
			p.verbatim(prefix, "", line)
			prefix = spaces(column)
		}
	}
}

// goesBelow reports whether a detail is better put under its source than wrapped in a narrow column
// beside it: the source is very long, or the detail would take more than two lines.
func (p *page) goesBelow(source, detail string, column int) bool {
	room := p.Width - column
	if p.Width == 0 || width(detail) <= room {
		return false
	}
	return width(source) > maxSourceWidth || width(detail) > 2*room
}

// look returns the mark and color that a finding is shown with.
func look(f finding.Finding) (mark, color string) {
	if f.Starting && f.IsProblem() {
		return "…", yellow
	}
	switch f.Status {
	case finding.Fail:
		return "✗", red
	case finding.Warn:
		return "!", yellow
	case finding.Unknown:
		return "?", yellow
	case finding.Pass:
		return "✓", green
	case finding.Skip:
		return "-", dim
	}
	return "", ""
}

// Explanation renders a title and paragraphs under headings.
func Explanation(style Style, id, title string, sections [][2]string) string {
	p := &page{Style: style}
	p.Width = cmp.Or(p.Width, defaultWidth)
	p.paragraph("", bold, id+": "+title)
	for _, section := range sections {
		heading, text := section[0], section[1]
		p.verbatim("\n", cyan, heading)
		p.paragraph("  ", "", text)
	}
	return p.String()
}
