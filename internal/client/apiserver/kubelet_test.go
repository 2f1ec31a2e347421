package apiserver

import (
	"fmt"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
)

func TestTheKubeletsAnswerIsToldFromTheAPIServers(t *testing.T) {
	t.Parallel()
	status := func(message string) string { return fmt.Sprintf(`{"kind":"Status","message":%q}`, message) }
	const reach = "error trying to reach service: "
	for _, test := range []struct {
		code   int
		body   string
		state  facts.State
		result facts.Result
	}{
		{200, "ok", facts.OK, facts.Reached},
		{500, "[+]ping ok\n[-]syncloop failed", facts.OK, facts.Reached},
		{401, "Unauthorized", facts.OK, facts.Unauthorized},
		{401, status("Unauthorized"), facts.Failed, facts.NotProbed},
		{403, "Forbidden (user=a, verb=get, resource=nodes, subresource=proxy)", facts.OK, facts.Forbidden},
		{403, status(`nodes "a" is forbidden`), facts.Denied, facts.NotProbed},
		{404, status(`nodes "a" not found`), facts.Absent, facts.NotProbed},
		{400, status("address not allowed"), facts.OK, facts.NotProbed},
		{400, status("lookup a on 192.0.2.1:53: read udp: i/o timeout"), facts.OK, facts.NoSuchHost},
		{500, status("no preferred addresses found; known addresses: []"), facts.OK, facts.NoAddress},
		{503, status(reach + "dial tcp 192.0.2.21:10250: connect: connection refused"), facts.OK, facts.Refused},
		{503, status(reach + "proxyconnect tcp: connect: connection refused"), facts.OK, facts.Broken},
		{503, status(reach + "x509: certificate signed by unknown authority"), facts.OK, facts.UnknownCA},
		{503, status(reach + "remote error: tls: internal error"), facts.OK, facts.Broken},
	} {
		got := classifyProxied(probe.Reply{Status: test.code, Body: test.body})
		if got.State != test.state || got.Value.Result != test.result {
			t.Errorf("%d %s: got %q %q, want %q %q", test.code, test.body, got.State, got.Value.Result, test.state, test.result)
		}
	}
}
