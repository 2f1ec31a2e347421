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

func TestAContainersLogInEitherFormat(t *testing.T) {
	for name, text := range map[string]string{
		"CRI":    "2026-01-02T03:04:05.5Z stderr F Error: unknown flag: --x\n",
		"Docker": `cut"}` + "\n" + `{"log":"Error: unknown flag: --x\n","stream":"stderr","time":"2026-01-02T03:04:05.5Z"}` + "\n",
	} {
		lines := Notable("", criLines(text)).Lines
		if len(lines) != 1 || lines[0].Text != "Error: unknown flag: --x" || lines[0].Time.Second() != 5 {
			t.Errorf("%s: got %+v", name, lines)
		}
	}
}
