package check

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
)

func FuzzAddresses(f *testing.F) {
	f.Add("cp1=https://192.0.2.11:2380,cp2=https://[2001:db8::2]:2380", []byte{192, 0, 2, 1})
	f.Add("10.244.0.1/16, fd00::/56,fe80::1%eth0,cp1:6443", netip.MustParseAddr("2001:db8::1").AsSlice())
	f.Fuzz(func(t *testing.T, text string, raw []byte) {
		for _, prefix := range ParsePrefixes(text) {
			if prefix != prefix.Masked() || !slices.Equal(ParsePrefixes(prefix.String()), []netip.Prefix{prefix}) {
				t.Fatalf("%q gave %v", text, prefix)
			}
		}
		addr, ok := netip.AddrFromSlice(raw)
		if !ok {
			return
		}
		withPort := netip.AddrPortFrom(addr, 6443).String()
		for _, form := range []string{addr.String(), withPort, "https://" + withPort + "/healthz", "cp1=https://" + withPort} {
			if got, want := AddressesIn(text+","+form), append(AddressesIn(text), addr); !slices.Equal(got, want) {
				t.Fatalf("%q after %q gave %v, want %v", form, text, got, want)
			}
		}
	})
}

func FuzzLogLine(f *testing.F) {
	f.Add(`"command failed" err="unknown flag: --old_flag" logger="x"`, "old-flag", "1")
	f.Add("flag provided but not defined: -v", "a.cgroupDriver", "systemd")
	f.Add(`open \"/etc/kubernetes/pki/ca.crt\": no such file.`, "client-ca-file", "a=/etc/kubernetes/pki/ca.crt,b")
	f.Fuzz(func(t *testing.T, text, name, value string) {
		if flag := UnknownFlag(text); flag != "" && (!strings.Contains(strings.ReplaceAll(text, "_", "-"), "-"+flag) || strings.ContainsAny(flag, " _=\"'")) {
			t.Fatalf("%q names the flag %q", text, flag)
		}
		setting := facts.Setting{Name: name, Value: value, Source: "file", Line: 7}
		evidence := SettingsMentionedIn(text, facts.Settings{setting, setting, setting, setting, {Name: name, Value: value}}, "--")
		if len(evidence) != 0 && (len(evidence) != 3 || evidence[0].Line != 7 || evidence[0].Detail != "--"+name+"="+value) {
			t.Fatalf("%q blames %+v", text, evidence)
		}
		if named := (facts.Settings{{Name: "etcd-servers", Source: "file"}}); len(SettingsMentionedIn(text+" --etcd-servers: bad", named, "")) != 1 {
			t.Fatalf("%q hides the flag after it", text)
		}
		fatal := facts.LogLine{Level: facts.LogFatal, Text: text}
		log := facts.Log{Lines: []facts.LogLine{fatal, {Level: facts.LogError, Text: value}}}
		if got := FatalLogLine(log, time.Time{}); got != fatal {
			t.Fatalf("the last words are %+v", got)
		}
		if quoted := LogEvidence("log", fatal); (text == "") != (quoted == nil) || text != "" && len(quoted[0].Detail) > len(text) {
			t.Fatalf("%q is quoted as %+v", text, quoted)
		}
	})
}
