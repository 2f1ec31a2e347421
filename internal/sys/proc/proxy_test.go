package proc

import (
	"testing"

	"kdoctor/internal/facts"
)

func TestNoProxyIsMaskedOnlyIfItCanHoldALogin(t *testing.T) {
	for list, want := range map[string]string{
		"harbor.internalservices.example,::1":  "harbor.internalservices.example,::1",
		"localhost HTTPS_PROXY=http://u:p@a:1": "localhost HTTPS_PROXY=http://[hidden]@a:1",
	} {
		if got := PublicProxy(facts.Settings{{Name: "NO_PROXY", Value: list}}).NoProxy; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
