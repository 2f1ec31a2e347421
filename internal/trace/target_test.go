package trace

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseTarget(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"192.0.2.1:80":          "address 192.0.2.1 80",
		"[::ffff:192.0.2.1]:80": "address 192.0.2.1 80",
		"[2001:db8::1]:443":     "address 2001:db8::1 443",
		"web.shop.:80":          "name web.shop. 80",
		"svc/web":               "service web 0",
		"Service/web:80":        "service web 80",
		"svc/web:http":          "service web 0 http",
		"pod/web-0:8080":        "pod web-0 8080",
	} {
		target, err := ParseTarget(text)
		host := target.Name
		if target.Address.IsValid() {
			host = target.Address.String()
		}
		got := strings.TrimSpace(fmt.Sprintln(target.Kind, host, target.Port, target.PortName))
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "web", ":80", "web:0", "web:65536", "web:http", "192.0.2:80", "192.0.2.256:80", "2001:db8::1:80",
		"0.0.0.0:80",
		"224.0.0.1:80", "[fe80::1%eth0]:80", "http://web:80", "deploy/web:80", "svc/", "svc/web:", "svc/a/b",
		"pod/web",
		"pod/web:http", "pod/..:80", "a b:80", "a,b=c:80", "web\n:80",
	} {
		if target, err := ParseTarget(text); err == nil {
			t.Errorf("%q was read as %+v", text, target)
		}
	}
}
