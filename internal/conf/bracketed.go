package conf

import (
	"bytes"
)

// Lists in brackets have the same commas and comments in YAML, JSON and TOML.

// nextToken skips blanks and comments.
func nextToken(data []byte, at int) int {
	at = skip(data, at, blanks)
	for at < len(data) && data[at] == '#' {
		at = skip(data, lineEnd(data, at), blanks)
	}
	return at
}

// startsLine reports whether only indentation comes before an offset on its line.
func startsLine(data []byte, at int) bool {
	return skip(data, lineStart(data, at), " \t") == at
}

// endsLine reports whether only blanks or a comment follow an offset on its line.
func endsLine(data []byte, at int) bool {
	return nextToken(data, at) >= lineEnd(data, at)
}

// withoutItem removes the item between start and end, with one comma. An item that has its lines
// to itself takes them along. previousEnd is where the item before it ends, or 0.
func withoutItem(data []byte, previousEnd, start, end int) []byte {
	comma := nextToken(data, end)
	hasComma := comma < len(data) && data[comma] == ','
	if hasComma && comma < lineEnd(data, end) {
		end = comma + 1
	} else if hasComma { // it is on a later line
		data = splice(data, comma, comma+1, "")
	}

	switch {
	case startsLine(data, start) && endsLine(data, end):
		_, end = lineSpan(data, LineAt(data, end))
		start = lineStart(data, start)
	case hasComma && !endsLine(data, end):
		end = skip(data, end, " \t")
	case !startsLine(data, start):
		start = len(bytes.TrimRight(data[:start], " \t"))
	}
	data = splice(data, start, end, "")
	if hasComma || previousEnd <= 0 {
		return data
	}

	// The item was the last, and JSON allows no comma after the one that is last now.
	if previousComma := nextToken(data, previousEnd); previousComma < start {
		data = splice(data, previousComma, previousComma+1, "")
	}
	return data
}

// withItemAfter adds an item after the one between start and end, on a new line if that has its own.
func withItemAfter(data []byte, start, end int, text string) []byte {
	if startsLine(data, start) {
		line := indentOf(data, LineAt(data, start)) + text
		if endsLine(data, end) {
			edited := InsertLines(data, LineAt(data, end), line)
			return splice(edited, end, end, ",")
		}
		after := skip(data, end, " \t")
		if data[after] == ',' && endsLine(data, after+1) {
			return InsertLines(data, LineAt(data, end), line+",")
		}
	}
	return splice(data, end, end, ", "+text)
}
