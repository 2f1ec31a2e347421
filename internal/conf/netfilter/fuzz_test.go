package netfilter

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
)

func wantSame(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func wantSoundRules(t *testing.T, chains []facts.Chain) {
	t.Helper()
	for _, chain := range chains {
		for _, rule := range chain.Rules {
			verdicts := []string{"", "accept", "drop", "reject", "return", "jump", "goto"}
			lacksField := slices.ContainsFunc(rule.Matches, func(m facts.Match) bool { return m.Field == "" })
			if !slices.Contains(verdicts, rule.Verdict) || strings.ContainsAny(rule.Text, "\r\n") || lacksField {
				t.Fatalf("got %+v", rule)
			}
		}
	}
}

func FuzzIptablesChains(f *testing.F) {
	f.Add([]byte("# Generated\n*filter\n:INPUT DROP [0:0]\n:zone - [0:0]\n" +
		"-A INPUT -i eth+ -m comment --comment \"a \\\"b\\\" -j\" -g zone\n" +
		"-A zone ! -s 10.0.0.0/8 -p tcp -m multiport --dports 22,80:90 --tcp-flags SYN,ACK SYN " +
		"-j REJECT --reject-with tcp-reset\nCOMMIT\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		chains := IptablesChains(data)
		wantSoundRules(t, chains)
		// A backslash at the end of a line would escape the carriage return; iptables-save writes neither.
		if !bytes.ContainsAny(data, "\r\\\"'") {
			windows := bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
			wantSame(t, "with CRLF", chains, IptablesChains(windows))
		}
	})
}

// An option that kdoctor does not know, with any number of values, hides nothing that follows it.
func FuzzIptablesUnknownOptions(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5, 6})
	f.Add([]byte{4})
	f.Add([]byte{4, 1})
	options := []string{
		"-p tcp", "-m tcp ! --dport 22", `-m comment --comment "-j DROP"`, "-m conntrack --ctstate NEW",
		"-m socket", "-m owner ! --uid-owner 0", "-m limit --limit 3/min",
	}
	const known = 4
	f.Fuzz(func(t *testing.T, choices []byte) {
		rule := func(text string) facts.Rule {
			return IptablesChains([]byte(":INPUT DROP\n-A INPUT " + text + "-j ACCEPT"))[0].Rules[0]
		}
		all, understood := "", ""
		for _, choice := range choices {
			i := int(choice) % len(options)
			if all += options[i] + " "; i < known {
				understood += options[i] + " "
			}
		}
		got := rule(all)
		wantSame(t, all, facts.Rule{Text: got.Text, Matches: rule(understood).Matches, Opaque: all != understood, Verdict: "accept"}, got)
	})
}

func FuzzNftChains(f *testing.F) {
	const head = `{"nftables":[{"set":{"name":"p","elem":[22,{"range":[80,90]},{"elem":{"val":1}}]}},` +
		`{"chain":{"family":"inet","table":"f","name":"c","type":"filter","hook":"input","policy":"drop"}},` +
		`{"rule":{"chain":"c","expr":[`
	for _, statements := range []string{
		`{"match":{"op":"==","left":{"payload":{"protocol":"tcp","field":"dport"}},"right":"@p"}},{"counter":null},{"accept":null}`,
		`{"match":{"op":"!=","left":{"payload":{"protocol":"ip","field":"saddr"}},` +
			`"right":{"prefix":{"addr":"10.0.0.0","len":8}}}},{"jump":{"target":"c"}}`,
		`{"vmap":{"key":{"ct":{"key":"state"}},"data":{"set":[["invalid",{"drop":null}],["new",{"goto":{"target":"c"}}]]}}}`,
		`{"vmap":{"data":{"set":[[1,{"vmap":{"data":{"set":[]}}}]]}}}`,
	} {
		f.Add([]byte(head + statements + "]}}]}"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		chains, _, _ := NftTable(data)
		wantSoundRules(t, chains)
		var pretty bytes.Buffer
		if json.Indent(&pretty, data, "", "\t") == nil {
			again, _, _ := NftTable(pretty.Bytes())
			wantSame(t, "pretty-printed", chains, again)
		}
	})
}
