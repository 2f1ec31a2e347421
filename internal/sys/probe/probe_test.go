package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"kdoctor/internal/facts"
)

func TestClassifyNamesTheStageThatFailed(t *testing.T) {
	dialError := func(err error) error {
		return &url.Error{Op: "Get", URL: "https://cp1", Err: &net.OpError{Op: "dial", Err: err}}
	}
	tlsError := func(err error) error { return &tls.CertificateVerificationError{Err: err} }
	for _, test := range []struct {
		err  error
		want facts.Result
	}{
		{nil, facts.Reached},
		{dialError(ErrOffMachine), facts.NotProbed},
		{dialError(&net.DNSError{IsNotFound: true}), facts.NoSuchHost},
		{dialError(&net.DNSError{IsTimeout: true}), facts.NoSuchHost},
		{dialError(syscall.ECONNREFUSED), facts.Refused},
		{dialError(syscall.EHOSTUNREACH), facts.Unreachable},
		{dialError(syscall.ENETUNREACH), facts.Unreachable},
		{dialError(os.ErrDeadlineExceeded), facts.Timeout},
		{context.DeadlineExceeded, facts.Timeout},
		{tlsError(x509.UnknownAuthorityError{}), facts.UnknownCA},
		{tlsError(x509.HostnameError{Certificate: &x509.Certificate{}, Host: "cp1"}), facts.WrongName},
		{tlsError(x509.CertificateInvalidError{Reason: x509.Expired}), facts.CertificateExpired},
		{io.EOF, facts.Broken},
	} {
		got := Classify("https://bob:hunter2@cp1", test.err)
		if got.Result != test.want || strings.Contains(got.Target, "hunter2") {
			t.Errorf("%v gave %+v, want %q", test.err, got, test.want)
		}
	}
}

func TestNoNetworkReachesOnlyThisMachine(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	address, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	dialer := Dialer{LocalOnly: true, Hosts: facts.Settings{{Name: "cp1", Value: address}}}

	for _, host := range []string{address, "CP1"} {
		if got := dialer.TCP(t.Context(), net.JoinHostPort(host, port)); !got.OK() {
			t.Errorf("%s gave %+v", host, got)
		}
	}
	// A name that Hosts lacks is refused even if it would resolve to this machine.
	_, err := dialer.DialContext(t.Context(), "tcp", net.JoinHostPort("localhost", port))
	if !errors.Is(err, ErrOffMachine) {
		t.Errorf("an unlisted name gave %v", err)
	}
	// These are not dialed, so that the test sends nothing to them even when it fails.
	for _, host := range []string{"203.0.113.254", "2001:db8::fffe", ""} {
		if isOwn(host) {
			t.Errorf("%q counts as this machine", host)
		}
	}
}

func TestHealthTrustsAnyCertificateAndQuotesWhatFailed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/readyz":
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		case "/private":
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	for path, want := range map[string]facts.Probe{
		"/livez":   {Result: facts.Reached},
		"/readyz":  {Result: facts.Unhealthy, Detail: "HTTP 500 [-]etcd failed"},
		"/private": {Result: facts.Unauthorized, Detail: "HTTP 403"},
	} {
		got := Dialer{LocalOnly: true}.Health(t.Context(), server.URL+path)
		if got.Result != want.Result || got.Detail != want.Detail {
			t.Errorf("%s gave %+v, want %+v", path, got, want)
		}
	}
}
