package redact

import (
	"fmt"
	"strings"
	"testing"
)

func TestSecretsAreMasked(t *testing.T) {
	for _, text := range []string{
		"    token: hunter2", "--token=hunter2 --v=1", `{"password":"hunter2"}`,
		"HTTPS_PROXY=http://bob:hunter2@proxy:3128", "https_proxy=bob:hunter2@proxy",
		"http://bob:a@hunter2@proxy", "Authorization: Bearer hunter2hunter2",
		"join with abcdef.hunter2hunter2xx", "client-key-data: LS0tLS1CRUdJTihunter2",
		"-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----", "eyJhbGciOiJSUzI1.hunter2.x",
	} {
		if got := Secrets(text); strings.Contains(got, "hunter2") {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, text := range []string{
		"--tls-private-key-file=/etc/k.key", `secret "db" not found`,
		"https://192.0.2.11:6443/api", "--enable-bootstrap-token-auth=true",
		"failed to fetch token: connection refused", `exec: "nginx": executable file not found in $PATH`,
		"system:serviceaccount:kube-system:token-cleaner", "pause:3.10@sha256:0123", "TLS_KEY=/etc/tls.key",
	} {
		if got := Secrets(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestTextCannotDriveATerminalOrAShell(t *testing.T) {
	if got := Printable("a\x1b[2J\u009b\u202e\né"); got != `a\x1b[2J\x9b\u202e\x0aé` {
		t.Errorf("got %q", got)
	}
	if got := Quote("a'; $(b)"); got != `'a'\''; $(b)'` {
		t.Errorf("got %s", got)
	}
}

func TestMaskingTwiceChangesNothing(t *testing.T) {
	for _, form := range secretForms() {
		once := Secrets(fmt.Sprintf(form, planted))
		if twice := Secrets(once); twice != once {
			t.Errorf("%q became %q", once, twice)
		}
	}
}
