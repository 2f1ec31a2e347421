package report

import (
	"strings"
	"unicode/utf8"

	"kdoctor/internal/finding"
	"kdoctor/internal/redact"
)

// Style says how text is shown.
type Style struct {
	Width   int // of the terminal; without one, lines are not broken
	Color   bool
	Verbose bool
}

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

func (p *page) paint(color, text string) string {
	if text = redact.Printable(text); !p.Color || color == "" || text == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

func width(text string) int { return utf8.RuneCountInString(text) }

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// wrap breaks text at spaces. A word that is too long stays whole, so that a path can be copied.
func (p *page) wrap(text string, indent int) []string {
	if p.Width == 0 {
		return []string{text}
	}
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		switch last := &lines[len(lines)-1]; {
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

// headline writes a summary with a tag at the right margin.
func (p *page) headline(mark, color, text, tag string) {
	margin := min(p.Width, 100)
	if margin == 0 {
		margin = 80
	}
	lines := p.wrap(text, 2)
	for i, line := range lines {
		start := "  "
		if i == 0 {
			start = p.paint(color, mark) + " "
		}
		p.WriteString(start + p.paint(bold, line))
		if gap := margin - 2 - width(line) - width(tag); i < len(lines)-1 || tag == "" {
			p.blank()
		} else if gap >= 2 || p.Width == 0 {
			p.verbatim(spaces(max(gap, 2)), dim, tag)
		} else {
			p.verbatim("\n"+spaces(margin-width(tag)), dim, tag)
		}
	}
}

// evidence lines its details up, as far as their sources leave room.
func (p *page) evidence(indent int, all []finding.Evidence) {
	const widest = 36
	column := 0
	for _, evidence := range all {
		if w := width(place(evidence)); w <= widest {
			column = max(column, w)
		}
	}
	for _, evidence := range all {
		source := redact.Printable(place(evidence))
		start := indent + max(column, width(source)) + 2
		if p.Width > 0 && start+width(evidence.Detail) > p.Width && (width(source) > widest || width(evidence.Detail) > 2*(p.Width-start)) {
			p.verbatim(spaces(indent), cyan, source)
			p.paragraph(spaces(indent+2), "", evidence.Detail)
			continue
		}
		p.WriteString(spaces(indent) + p.paint(cyan, source) + spaces(start-indent-width(source)))
		for i, line := range p.wrap(evidence.Detail, start) {
			p.verbatim(spaces(min(i, 1)*start), "", line)
		}
	}
}

func look(f finding.Finding) (mark, color string) {
	if f.Starting && f.IsProblem() {
		return "…", yellow
	}
	looks := map[finding.Status][2]string{finding.Fail: {"✗", red}, finding.Warn: {"!", yellow}, finding.Unknown: {"?", yellow}, finding.Pass: {"✓", green}, finding.Skip: {"-", dim}}
	return looks[f.Status][0], looks[f.Status][1]
}

// Explanation renders a title and paragraphs under headings.
func Explanation(style Style, id, title string, sections [][2]string) string {
	p := &page{Style: style}
	if p.Width == 0 {
		p.Width = 80
	}
	p.paragraph("", bold, id+": "+title)
	for _, section := range sections {
		p.verbatim("\n", cyan, section[0])
		p.paragraph("  ", "", section[1])
	}
	return p.String()
}
