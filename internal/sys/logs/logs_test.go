package logs

import (
	"fmt"
	"strings"
	"testing"
)

func TestATailThatStartsInsideAKeyShowsNoneOfIt(t *testing.T) {
	const end = "-----END RSA PRIVATE KEY-----"
	full, digest := strings.Repeat("Hunter2+", 8), strings.Repeat("0a", 32)
	for _, text := range []string{
		full + "\nHunter2=\n" + end,
		full,
		"[ERROR] " + full + "\n[ERROR] Hunter2=\n[ERROR] " + end,
		full + `\n` + full + `\nHunter2=\n` + end + `\n"}`,
	} {
		text += "\nKilled\n" + digest
		got := fmt.Sprint(Notable("", linesOf(text)), Tail("", text))
		if strings.Contains(got, "Hunter2") || strings.Count(got, "Killed") != 2 || strings.Count(got, digest) != 2 {
			t.Errorf("%q gave %s", text, got)
		}
	}
}
