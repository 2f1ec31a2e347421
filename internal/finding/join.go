package finding

import (
	"fmt"
	"strings"
)

// Join lists names for a sentence: "a, b and c". Of a longer list it shows the first few, and ends in "and N more".
// It never writes "and 1 more", since the name itself is no longer.
func Join(names []string, shown int) string {
	if len(names) <= 1 {
		return strings.Join(names, "")
	}
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// JoinTruncated is Join for a place with little room, such as a heading or a column.
func JoinTruncated(names []string) string {
	const shown = 3
	return Join(names, shown)
}
