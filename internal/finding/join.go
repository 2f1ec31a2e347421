package finding

import (
	"fmt"
	"strings"
)

// JoinTruncated lists names with commas. A long list ends in "and N more".
func JoinTruncated(names []string) string {
	const shown = 3
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
