package conf

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

func unitFiles() []string {
	return []string{
		"# drop-in\n[Service]\nEnvironment=\"A=--old=x --v=2\" B=--b\nExecStart=\n" +
			"ExecStart=-/usr/bin/kubelet $A ${B} \\\n\t--old y \\\n# off\n  --z='a b'\n",
		"[Unit]\n; why\nAfter = a.service\n\n[Service]\nExecStart=/k --old $A --old=2\n",
	}
}

func envFiles() []string {
	return []string{
		"# kubeadm\nA=\"--node-ip=2001:db8::1 --old=x --older=2\"\nB='--old y'\n",
		"A = --old=1 --v=2 --old=3  \n\n;B=off\nA=\"--a \\\n  --old=\\\"x y\\\"\"\n",
		"A=--old=\"a b\" --c\nB=\n",
		"B=--old \\\n",
	}
}

func FuzzUnitSettings(f *testing.F) {
	seed(f, unitFiles()...)
	f.Fuzz(func(t *testing.T, data []byte) {
		settings := wantSound(t, data, UnitSettings)
		wantSame(t, "with a final newline", settings, UnitSettings("file", append(bytes.Clone(data), '\n')))
		for _, setting := range settings {
			misplaced := func(s facts.Setting) bool { return s.Value == "" || s.Name != setting.Name }
			if slices.ContainsFunc(UnitList(settings, setting.Name), misplaced) {
				t.Fatalf("%q lists an empty or foreign setting under %s", data, setting.Name)
			}
		}
		service := ResolveService(settings, nil, func(string, bool) facts.Settings { return EnvSettings("file", data) })
		for _, word := range slices.Concat(service.Command, service.Environment, service.Ignored) {
			textOfLine(t, data, word.Line)
		}
	})
}

func FuzzEnvSettings(f *testing.F) {
	seed(f, envFiles()...)
	f.Fuzz(func(t *testing.T, data []byte) {
		// systemd keeps a carriage return inside quotes, and does not continue a line across one.
		if !bytes.ContainsAny(data, `"'\`) {
			wantSound(t, data, EnvSettings)
		}
		for _, setting := range EnvSettings("", data) {
			if !strings.Contains(textOfLine(t, data, setting.Line), setting.Name) {
				t.Fatalf("%q gave %+v", data, setting)
			}
			quoted := `A="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(setting.Value) + `"`
			wantSame(t, "written back", setting.Value, EnvSettings("", []byte(quoted)).Value("A"))
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add("/usr/bin/kubelet\t--a='b c' \"--d=\\\"e\\\"\" '' \\\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		words, quoted := Words(text), ""
		for _, word := range words {
			quoted += ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
		}
		wantSame(t, "quoted and split again", words, Words(quoted))
	})
}

func FuzzFlags(f *testing.F) {
	f.Add("kubelet --node_ip 192.0.2.1 -v=2 --fail-swap-on --a= -- --v=3", "x=y")
	f.Fuzz(func(t *testing.T, line, value string) {
		flagsOf := func(extra ...string) facts.Settings {
			var words facts.Settings
			for _, word := range append(Words(line), extra...) {
				words = append(words, facts.Setting{Value: word, Line: len(words) + 1})
			}
			return Flags(words)
		}
		joined := flagsOf("--last=" + value)
		if last := joined[len(joined)-1]; last.Name != "last" || last.Line != len(Words(line))+1 {
			t.Fatalf("%q ends in %+v", line, last)
		}
		if !strings.HasPrefix(value, "-") {
			wantSame(t, "as two words", joined, flagsOf("--last", value))
		}
		if got := flagsOf("--token", "hunter2").Value("token"); got == "hunter2" {
			t.Fatalf("%q kept a token", line)
		}
	})
}

func FuzzReplaceFlagText(f *testing.F) {
	seed(f, append(unitFiles(), envFiles()...)...)
	f.Fuzz(func(t *testing.T, data []byte) {
		for i := range min(8, len(flagSettings(data))) {
			wantFlagReplaced(t, data, i, "")
			wantFlagReplaced(t, data, i, "--old=new")
		}
	})
}

// wantFlagReplaced replaces --old in the setting with that index. The edit may be refused.
func wantFlagReplaced(t *testing.T, data []byte, index int, word string) {
	t.Helper()
	before := flagSettings(data)
	setting := before[index]
	edited, err := ReplaceFlagText(data, setting.Line, "old", word)
	if err != nil {
		return
	}
	wantFormKept(t, data, edited)
	want := arguments(setting)
	after := flagSettings(edited)
	at := len(want) - 1 // the last one is in effect
	for at >= 0 && !strings.HasPrefix(want[at]+"=", "--old=") {
		at--
	}
	if at < 0 || len(after) != len(before) {
		t.Fatalf("%q became %q", data, edited)
	}
	end := at + 1
	if want[at] == "--old" && end < len(want) && strings.IndexAny(want[end], "-$") != 0 {
		end++
	}
	if !slices.Equal(slices.Replace(want, at, end, Words(word)...), arguments(after[index])) {
		t.Fatalf("line %d of %q became %q", setting.Line, data, edited)
	}
	after[index].Value = setting.Value
	wantSame(t, "the other settings", before, after)
}

func FuzzAddFlagText(f *testing.F) {
	seed(f, envFiles()...)
	f.Fuzz(func(t *testing.T, data []byte) {
		edited, err := AddFlagText(data, "A", "--new=1")
		if err != nil {
			return
		}
		wantFormKept(t, data, edited)
		before, after := EnvSettings("", data), EnvSettings("", edited)
		if !slices.Equal(append(Words(before.Value("A")), "--new=1"), Words(after.Value("A"))) {
			t.Fatalf("%q became %q", data, edited)
		}
		isA := func(s facts.Setting) bool { return s.Name == "A" }
		if !slices.Equal(slices.DeleteFunc(before, isA), slices.DeleteFunc(after, isA)) {
			t.Fatalf("another variable changed when %q became %q", data, edited)
		}
	})
}
