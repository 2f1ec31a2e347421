package conf

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEditsChangeOnlyWhatMust(t *testing.T) {
	server := func(data []byte) ([]byte, error) { return SetYAML(data, []string{"a", "0", "server"}, "https://b:1") }
	drop := func(data []byte) ([]byte, error) { return RemoveYAMLItem(data, []string{"c"}, 1) }
	grow := func(data []byte) ([]byte, error) { return AppendYAML(data, []string{"c"}, map[string]string{"n": "v"}) }
	systemd := func(data []byte) ([]byte, error) { return SetTOML(data, []string{"p", "x.y", "On"}, true) }
	unflag := func(data []byte) ([]byte, error) { return RemoveFlagText(data, 1, "old") }
	flag := func(data []byte) ([]byte, error) { return AddFlagText(data, "A", "--n=1") }
	swap := func(data []byte) ([]byte, error) { return DisableFstabSwap(data), nil }
	for _, test := range []struct {
		edit     func([]byte) ([]byte, error)
		in, want string
	}{
		{server, "# c\na:\n- server: x  # why\n", "# c\na:\n- server: https://b:1  # why\n"},
		{server, bom + "a:\r\n- server: 'x'\r\n  k: v", bom + "a:\r\n- server: 'https://b:1'\r\n  k: v"},
		{server, `{"a": [{"server": "x"}]}`, `{"a": [{"server": "https://b:1"}]}`},
		{server, "a:\r\n- k: v\r\nz: 1\r\n", "a:\r\n- k: v\r\n  server: https://b:1\r\nz: 1\r\n"},
		{server, "a:\n- server: é\n---\na: other\n", "a:\n- server: https://b:1\n---\na: other\n"},
		{drop, "c:\n- x\n- y # gone\n- z\n", "c:\n- x\n- z\n"},
		{drop, "c: [x, 'y', z]\n", "c: [x, z]\n"},
		{drop, `{"c": ["x", "y"]}`, `{"c": ["x"]}`},
		{grow, "c:\n  - m: w\nd: 1", "c:\n  - m: w\n  - \"n\": v\nd: 1"},
		{systemd, "[p.\"x.y\"]\n\tOn   = false # c\r\n", "[p.\"x.y\"]\n\tOn   = true # c\r\n"},
		{systemd, "[p.'x.y']\n  k = 1\n", "[p.'x.y']\n  On = true\n  k = 1\n"},
		{systemd, "# only a comment", "# only a comment\n\n[p.\"x.y\"]\n  On = true"},
		{unflag, `A="--a=1 --old=x --b"`, `A="--a=1 --b"`},
		{unflag, `A="--old x --older=2"`, `A="--older=2"`},
		{unflag, "A=--old=x\r\nB=--old\n", "A=\r\nB=--old\n"},
		{unflag, `Environment="A=--a --old=x"`, `Environment="A=--a"`},
		{flag, "A=\n", "A=--n=1\n"},
		{flag, "A='--a'\r\n", "A='--a --n=1'\r\n"},
		{flag, "#A=x", "#A=x\nA=\"--n=1\""},
		{swap, "/s\tnone\tswap\tsw\t0 0\r\n#/t none swap sw\n", "/s\tnone\tswap\tsw,noauto\t0 0\r\n#/t none swap sw\n"},
	} {
		got, err := test.edit([]byte(test.in))
		if diff := cmp.Diff(test.want, string(got)); err != nil || diff != "" {
			t.Errorf("%q: %v %s", test.in, err, diff)
		}
	}
}

func TestAnEditThatWouldChangeMoreIsRefused(t *testing.T) {
	if got, err := SetYAML([]byte("a: &s x\nb: *s\n"), []string{"a"}, "y"); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestAnAliasBombIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := '1'; i <= '9'; i++ {
		bomb += "a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 9) + "]\n"
	}
	if _, outcome := Decode("", []byte(bomb), new(any)); outcome.OK() {
		t.Error("it was decoded")
	}
}

func FuzzYAML(f *testing.F) {
	for _, seed := range []string{"a:\n- server: x\nc: [x, y]\n", `{"a":[{"server":"x"}],"c":["x"]}`, bom + "a:\r\n- {server: &s !!str x}\r\nc:\r\n- *s", "a:\n- server:\n", "a:\n- server: |\n    x\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		path := []string{"a", "0", "server"}
		if once, err := SetYAML(bytes.Clone(data), path, "v"); err == nil {
			if twice, err := SetYAML(once, path, "v"); err == nil && !bytes.Equal(once, twice) {
				t.Errorf("a second edit made %q of %q", twice, once)
			}
		}
		_, _ = AppendYAML(data, []string{"c"}, "v")
		_, _ = RemoveYAMLItem(data, []string{"c"}, 0)
		Decode("", data, new(struct{ A []struct{ Server int } }))
	})
}

func FuzzTOML(f *testing.F) {
	for _, seed := range []string{"[p.q]\nOn = false\n", "p = {q = {}}", "p.q.k = 1\r\n", "[[p]]\nq = 1", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if edited, err := SetTOML(data, []string{"p", "q", "On"}, true); err == nil {
			if doc, err := ParseTOML(edited); err != nil || doc.Get("p", "q", "On") != true {
				t.Errorf("%q became %q", data, edited)
			}
		}
	})
}

func FuzzLineFormats(f *testing.F) {
	for _, seed := range []string{
		"A=\"--old=x \\\n --b\"\n", "[Service]\nExecStart=-/k $A ${B} \\\n 'x y'\n", "-net/ipv4/ip_forward = 1\n", "nameserver ::1\n", "::1 localhost # c",
		"/s none swap sw 0 0", ":INPUT DROP [0:0]\n-A INPUT ! -s 10.0.0.0/8 -p tcp --syn -j ACCEPT\n", `{"nftables":[{"chain":{"name":"c"}},{"rule":{"chain":"c","expr":[{"drop":null}]}}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if left := FstabSwap("", DisableFstabSwap(data)); len(left) > 0 {
			t.Errorf("%q still turns swap on", data)
		}
		for _, setting := range UnitSettings("", data) {
			Flags(CommandLine(setting, EnvSettings("", data)))
		}
		for _, setting := range Sysctls("", data) {
			SetSysctlLine(data, setting.Line, "1")
		}
		_, _ = RemoveFlagText(data, 1, "old")
		_, _ = AddFlagText(data, "A", "--n")
		Nameservers("", data)
		Hosts("", data)
		IptablesChains(data)
		NftChains(data)
	})
}
