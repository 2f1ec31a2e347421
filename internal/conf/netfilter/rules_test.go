package netfilter

import (
	"testing"

	"kdoctor/internal/facts"
)

// To take one of these for something simpler would make the model sure and wrong.
func TestIptablesRulesThatAreNotUnderstood(t *testing.T) {
	for _, text := range []string{
		"-f -j DROP",
		"-m socket -j ACCEPT",
		"-m rpfilter --loose -j DROP",
		"-m addrtype --dst-type LOCAL --limit-iface-in -j ACCEPT",
		"-m multiport --ports 80 -j DROP",
		"-j NFQUEUE --queue-num 1",
		"-j CT --zone 1",
		"-j DNAT --to-destination 10.0.0.1-10.0.0.9",
		"-j REDIRECT --to-ports 80-90",
		"-j CONNMARK --save-mark --nfmask 0xff --ctmask 0xff --left-shift-mark 8",
	} {
		rule := IptablesChains([]byte(":INPUT ACCEPT\n-A INPUT " + text))[0].Rules[0]
		if !isDoubtful(rule) {
			t.Errorf("%s gave %+v", text, rule)
		}
	}
}

func isDoubtful(rule facts.Rule) bool {
	return rule.Opaque || (len(rule.Actions) > 0 && rule.Actions[len(rule.Actions)-1].Kind == facts.ActionUnknown)
}

func TestNftRules(t *testing.T) {
	const port = `{"match":{"op":"!=","left":{"payload":{"protocol":"tcp","field":"dport"}},` +
		`"right":{"set":[22,{"range":[80,90]}]}}}`
	tests := []struct {
		statements, text string
		doubtful         bool
	}{
		{port + `,{"counter":{"packets":1}},{"goto":{"target":"c"}}`, "tcp dport != { 22, 80-90 } goto c", false},
		{`{"dnat":{"family":"ip6","addr":"fd00::1","port":80}}`, "dnat ip6 to [fd00::1]:80", false},
		{`{"xt":{"type":"target","name":"REJECT"}}`, "xt REJECT target", false},
		{`{"xt":null}`, "xt", true},
		{`{"queue":{"num":1}}`, "queue 1", true},
		{`{"notrack":null},` + port, "notrack tcp dport != { 22, 80-90 }", true},
		{`{"match":{"op":"==","left":{"&":[{"payload":{"protocol":"ip","field":"saddr"}},"0.0.0.255"]},` +
			`"right":"0.0.0.1"}}`,
			"ip saddr & 0.0.0.255 0.0.0.1", true},
	}
	for _, test := range tests {
		const head = `{"nftables":[{"chain":{"name":"c"}},{"rule":{"chain":"c","expr":[`
		chains, _, err := NftTable([]byte(head + test.statements + `]}}]}`))
		if err != nil {
			t.Fatal(err)
		}
		if rule := chains[0].Rules[0]; rule.Text != test.text || isDoubtful(rule) != test.doubtful {
			t.Errorf("%s gave %+v", test.statements, rule)
		}
	}
}
