package conf

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEditsChangeOnlyWhatMust(t *testing.T) {
	server := func(data []byte) ([]byte, error) { return SetYAML(data, []string{"a", "0", "server"}, "https://b:1") }
	drop := func(data []byte) ([]byte, error) { return RemoveYAMLItem(data, []string{"c"}, 1) }
	grow := func(data []byte) ([]byte, error) { return AppendYAML(data, []string{"c"}, map[string]string{"n": "v"}) }
	systemd := func(data []byte) ([]byte, error) { return SetTOML(data, []string{"p", "x.y", "On"}, true) }
	enable := func(data []byte) ([]byte, error) { return SetTOML(data, []string{"off"}, []string{"zfs"}) }
	unflag := func(data []byte) ([]byte, error) { return RemoveFlagText(data, flagSettings(data)[0].Line, "old") }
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
		{server, "a:\n- server: one\n    two # c\n", "a:\n- server: https://b:1 # c\n"},
		{server, "a:\n- server: >- # c\n    one\n    two\n", "a:\n- server: >- # c\n    https://b:1\n"},
		{server, "a:\n- server: | # c\n    one\n  k: v\n", "a:\n- server: https://b:1 # c\n  k: v\n"},
		{server, "a:\n- server: # c\n", "a:\n- server: https://b:1 # c\n"},
		{server, "a:\n- &m\n  k: v\n", "a:\n- &m\n  k: v\n  server: https://b:1\n"},
		{server, `{"a": [{"server": null}]}`, `{"a": [{"server": "https://b:1"}]}`},
		{server, "{\"a\": [{\r\n\t\"k\": 1\r\n}]}", "{\"a\": [{\r\n\t\"k\": 1,\r\n\t\"server\": \"https://b:1\"\r\n}]}"},
		{drop, "c:\n- x\n- y\n  more\n# z\n- z\n", "c:\n- x\n# z\n- z\n"},
		{drop, "c:\n- x\n-\n  >-\n  y\n", "c:\n- x\n"},
		{drop, "c: [\n  x, # stays\n  y # goes\n]\n", "c: [\n  x # stays\n]\n"},
		{drop, "c: [x, y, # stays\n  z]\n", "c: [x, # stays\n  z]\n"},
		{drop, "{\"c\": [\n  \"x\",\n  \"y\"\n]}", "{\"c\": [\n  \"x\"\n]}"},
		{grow, "{\"c\": [\n  {\n    \"m\": []\n  }\n]}", "{\"c\": [\n  {\n    \"m\": []\n  },\n  {\"n\":\"v\"}\n]}"},
		{grow, "c: &l\n- m\nd: 1\n", "c: &l\n- m\n- \"n\": v\nd: 1\n"},
		{enable, "off = [\n  \"cri\", # goes\n  # stays\n  \"zfs\",\n]\n", "off = [\n  # stays\n  \"zfs\",\n]\n"},
		{enable, "off = ['zfs', 'cri']", "off = ['zfs']"},
		{systemd, "p = {'x.y' = {}}", "p = {'x.y' = {On = true}}"},
		{unflag, "A=--old=\"a b\" --c", "A=--c"},
		{unflag, "A=--old=1 --old=2", "A=--old=1"},
		{unflag, "[Service]\r\nExecStart=/k \\\r\n  --old=1 --b\r\n", "[Service]\r\nExecStart=/k \\\r\n --b\r\n"},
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

func TestAFlagWithoutALineIsNotEdited(t *testing.T) {
	if _, err := RemoveFlagText([]byte("A=--v=1\n"), 0, "v"); err == nil {
		t.Error("it was edited")
	}
}
