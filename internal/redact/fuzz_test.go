package redact

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

const planted = "hunter2hunter2xx"

func secretForms() []string {
	return []string{
		"    token: %s", "--token=%s --v=1", `{"password":"%s"}`, `err="{\"secret\": \"%s\"}"`,
		"HTTPS_PROXY=http://bob:%s@proxy:3128", "https_proxy=bob:%s@proxy", "Authorization: Bearer %s",
		"join with abcdef.%s", "client-key-data: LS0tLS1CRUdJTi%s", "password = '%s'\r",
		"-----BEGIN EC PRIVATE KEY-----\r\n%s\r\n-----END EC PRIVATE KEY-----", "eyJhbGciOiJSUzI1.%s.x",
		"login with password: %s failed", "got token: %s from the vault", "Authorization: token %s",
		"dial app:%s@tcp(db:3306)/shop", "env DB_PASS=%s", "ARM_CLIENT_KEY=%s", "run --password %s --v 1",
		"kubeadm join --certificate-key %s", "config map[password:%s user:a]", "map[a:b token:%s]",
		"redis-server --requirepass %s", "mysql -u root -p%s", "https://%s@mirror.example/v2",
		`Readiness probe failed: Get "http://10.244.0.5:80/ready?a=b&key=%s": refused`,
		`Exec lifecycle hook ([login -x%s]) for Container "c" in Pod "p" failed`,
		`error: command 'login -x%s' exited with 1`, `command "login %s" timed out after 1s`,
		`"Exec lifecycle hook for Container in Pod failed" execCommand=["login","%s"] containerName="c"`,
		`exec: "login %s": executable file not found in $PATH`,
		`exec: \"/bin/login %[1]s\": stat /bin/login %[1]s: no such file or directory`,
	}
}

func FuzzPlantedSecret(f *testing.F) {
	for i := range secretForms() {
		f.Add("# saved by hand\r", uint8(i), "user: 'é'")
	}
	f.Fuzz(func(t *testing.T, before string, form uint8, after string) {
		if strings.Contains(before+after, "hunter2") {
			return
		}
		secret := fmt.Sprintf(secretForms()[int(form)%len(secretForms())], planted)
		text := before + "\n" + secret + "\n" + after
		for _, got := range []string{Secrets(text), Line(text)} {
			if strings.Contains(got, "hunter2") {
				t.Fatalf("%q after %q became %q", secret, before, got)
			}
		}
	})
}

func TestASecretDoesNotSurviveBeingCutInHalf(t *testing.T) {
	const cut = 11200
	for _, form := range secretForms() {
		secret := fmt.Sprintf(form, planted)
		kept := strings.Index(secret, planted) + len(planted) - 1
		if got := Line(strings.Repeat(" ", cut-kept) + secret); strings.Contains(got, "hunter2") {
			t.Errorf("%q became %q", secret, got)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("one\r\n\ttwo \xff" + strings.Repeat("é", 400))
	f.Fuzz(func(t *testing.T, text string) {
		if got := Line(text); len(got) > 710 || !utf8.ValidString(got) || strings.ContainsAny(got, "\r\n\t") {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func FuzzPrintable(f *testing.F) {
	f.Add("\ufeffa\x1b[2J\u009b\x9b\u202e\r\n\té")
	f.Fuzz(func(t *testing.T, text string) {
		drives := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
		if got := Printable(text); !utf8.ValidString(got) || strings.ContainsFunc(got, drives) || Printable(got) != got {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

// shellWord reads text as a POSIX shell does, and fails at whatever would split or expand it.
func shellWord(text string) (word string, ok bool) {
	for ok = text != ""; ok && text != ""; {
		switch {
		case text[0] == '\'':
			var literal string
			literal, text, ok = strings.Cut(text[1:], "'")
			word += literal
		case strings.HasPrefix(text, `\'`):
			word, text = word+"'", text[2:]
		default:
			ok = text[0] > ' ' && !strings.ContainsAny(text[:1], "|&;<>()$`\\\"*?[]#~{}!^")
			word, text = word+text[:1], text[1:]
		}
	}
	return word, ok
}

func FuzzQuote(f *testing.F) {
	for _, text := range []string{"", "/etc/a.conf", "it's $(a) `b`;\n", "~/{a,b}*", "é\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if word, ok := shellWord(Quote(text)); !ok || word != text {
			t.Fatalf("%q became %s", text, Quote(text))
		}
	})
}

func FuzzPrefiltersHideNoMatch(f *testing.F) {
	for _, form := range secretForms() {
		secret := fmt.Sprintf(form, planted)
		f.Add(secret)
		f.Add(strings.ToUpper(secret))
		f.Add(strings.NewReplacer("s", "\u017f", "k", "\u212a").Replace(secret))
	}
	for _, text := range []string{
		"duplicate name a in list: b", "invalid map key: a", "unsupported map key of type: a",
		"unknown anchor 'a' referenced", "cannot decode !!str `a`", "--manifest-url-header=A: b", "pass=abcdef",
		"auth: a", "api_key=a", "AccessKey: a", "private-key = 'a'", "--certificate-key=a",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range rules() {
			if r.pattern().MatchString(text) && !r.mayMatch(foldCase(text)) {
				t.Errorf("%s matches %q, but its prefilter rules that out", r.pattern(), text)
			}
		}
	})
}
