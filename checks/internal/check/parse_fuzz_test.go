package check

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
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
		forms := []string{addr.String(), withPort, "https://" + withPort + "/healthz", "cp1=https://" + withPort}
		want := append(AddressesIn(text), addr)
		for _, form := range forms {
			if got := AddressesIn(text + "," + form); !slices.Equal(got, want) {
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
		testUnknownFlag(t, text)
		testSettingsMentionedIn(t, text, facts.Setting{Name: name, Value: value, Source: "file", Line: 7})
		testFatalLogLine(t, text, value)
	})
}

func testUnknownFlag(t *testing.T, text string) {
	flag := UnknownFlag(text)
	if flag == "" {
		return
	}
	inText := strings.Contains(strings.ReplaceAll(text, "_", "-"), "-"+flag)
	if !inText || strings.ContainsAny(flag, ` _="'`) {
		t.Fatalf("%q names the flag %q", text, flag)
	}
}

func testSettingsMentionedIn(t *testing.T, text string, setting facts.Setting) {
	builtIn := facts.Setting{Name: setting.Name, Value: setting.Value}
	evidence := SettingsMentionedIn(text, facts.Settings{setting, setting, setting, setting, builtIn}, "--")
	want := finding.Evidence{Source: setting.Source, Line: setting.Line, Detail: "--" + setting.Name + "=" + setting.Value}
	if len(evidence) > 0 && !slices.Equal(evidence, []finding.Evidence{want, want, want}) {
		t.Fatalf("%q mentions %+v", text, evidence)
	}
	flags := facts.Settings{{Name: "etcd-servers", Source: "file"}}
	if len(SettingsMentionedIn(text+" --etcd-servers: bad", flags, "")) != 1 {
		t.Fatalf("%q hides the flag after it", text)
	}
}

func testFatalLogLine(t *testing.T, text, laterError string) {
	fatal := facts.LogLine{Level: facts.LogFatal, Text: text}
	log := facts.Log{Lines: []facts.LogLine{fatal, {Level: facts.LogError, Text: laterError}}}
	if got := log.FatalLine(time.Time{}); got != fatal {
		t.Fatalf("the fatal line is %+v", got)
	}
	quoted := LogEvidence("log", fatal)
	if (text == "") != (quoted == nil) {
		t.Fatalf("%q is quoted as %+v", text, quoted)
	}
	if quoted != nil && len(quoted[0].Detail) > len(text) {
		t.Fatalf("%q grows to %q", text, quoted[0].Detail)
	}
}
