package conf

import "bytes"

// Lists in brackets have the same commas and comments in YAML, JSON and TOML.

// nextToken skips blanks and comments.
func nextToken(data []byte, at int) int {
	for at = skip(data, at, blanks); at < len(data) && data[at] == '#'; {
		at = skip(data, lineEnd(data, at), blanks)
	}
	return at
}

func startsLine(data []byte, at int) bool {
	return skip(data, lineStart(data, at), " \t") == at
}

func endsLine(data []byte, at int) bool {
	return nextToken(data, at) >= lineEnd(data, at)
}

// withoutItem removes the item between start and end, with one comma. An item that has its lines
// to itself takes them along. previousEnd is where the item before it ends, or 0.
func withoutItem(data []byte, previousEnd, start, end int) []byte {
	comma, last := nextToken(data, end), false
	switch {
	case comma == len(data) || data[comma] != ',':
		last = true
	case comma < lineEnd(data, end):
		end = comma + 1
	default:
		data = splice(data, comma, comma+1, "")
	}
	switch {
	case startsLine(data, start) && endsLine(data, end):
		_, end = lineSpan(data, LineAt(data, end))
		start = lineStart(data, start)
	case !last && !endsLine(data, end):
		end = skip(data, end, " \t")
	case !startsLine(data, start):
		start = len(bytes.TrimRight(data[:start], " \t"))
	}
	data = splice(data, start, end, "")
	if comma = nextToken(data, previousEnd); last && previousEnd > 0 && comma < start {
		data = splice(data, comma, comma+1, "")
	}
	return data
}

// withItemAfter adds an item after the one between start and end, on a new line if that has its own.
func withItemAfter(data []byte, start, end int, text string) []byte {
	indent := indentOf(data, LineAt(data, start))
	after := skip(data, end, " \t")
	switch {
	case !startsLine(data, start):
	case endsLine(data, end):
		return splice(InsertLines(data, LineAt(data, end), indent+text), end, end, ",")
	case data[after] == ',' && endsLine(data, after+1):
		return InsertLines(data, LineAt(data, end), indent+text+",")
	}
	return splice(data, end, end, ", "+text)
}
