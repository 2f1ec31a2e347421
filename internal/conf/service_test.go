package conf

import (
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

func TestWhatSystemdSkipsIsReportedWithItsLine(t *testing.T) {
	for _, test := range []struct {
		unit, file, want, why string
		line                  int
	}{
		{unit: "[Service]\nEnvironment=\"A=x y\" B=1%%", want: "x y"},
		{unit: "[Service]\nEnvironment=A=%n\\x2c%", want: "a.service,%"},
		{unit: "[Service]\nEnvironment=A=x\nUnsetEnvironment=A"},
		{file: bom + "# a=b\nB=1\rA=x", want: "x"},
		{unit: "[Service]\nEnvironment=A=x # for the lab", want: "x"},
		{unit: "[Service]\nEnvironment=B=\\\\\nEnvironment=A=x", want: "x"},
		{unit: "[Service]\nExecStart=/k \\\r\n --a=1"},
		{unit: "[Service]\nExecStart=/k \\ \n --secret=1", why: "no space after it", line: 3},
		{unit: "Environment=A=x", why: "[Service]", line: 1},
		{unit: "[Install]\nEnvironment=A=x", why: "[Service]", line: 2},
		{unit: "[Service]\nenvironment=A=x", why: "written Environment=", line: 2},
		{unit: "[Service]\nEnvironment=A=x --secret=1", want: "x", why: "a space ends", line: 2},
		{unit: "[Service]\nEnvironment=\"A=secret", why: "not closed", line: 2},
		{unit: "[Service]\nEnvironment=A=secret%40", why: "write %%", line: 2},
		{file: "\nexport A=secret", why: "export", line: 2},
		{file: bom + "A=secret", why: "byte order mark", line: 1},
		{file: "A=x\n--secret=1", want: "x", why: "several lines", line: 2},
	} {
		settings := UnitSettings("unit", []byte(test.unit+"\n[Service]\nEnvironmentFile=/file"))
		read := func(path string, _ bool) facts.Settings { return EnvSettings(path, []byte(test.file)) }
		service := ResolveService(settings, map[byte]string{'n': "a.service"}, read)
		ignored, _ := service.Ignored.Get("")
		reported := ignored.Line == test.line && strings.Contains(ignored.Value, test.why)
		if service.Environment.Value("A") != test.want || !reported || strings.Contains(ignored.Value, "secret") {
			t.Errorf("%q and %q gave %+v", test.unit, test.file, service)
		}
	}
}

// These are the forms that the units of the packages, kind, minikube and kubespray use.
func TestTheFormsOfStockUnitsRaiseNothing(t *testing.T) {
	const unit = `[Service]
Environment="A=--one=/a --two=/b"
Environment=GOTRACEBACK=crash
Environment="HTTP_PROXY=http://p:1"  "NO_PROXY=10.0.0.0/8,.svc,*.local"
EnvironmentFile=-/file
ExecStartPre=/bin/sh -euc "if [ -f /a ]; then b=$(c); fi"
ExecStart=
ExecStart=/k $A \
		$UNSET \
		$B --root ${C}/var --endpoint fd://
ExecReload=/bin/kill -s HUP $MAINPID
`
	const file = "# B=\nB=\"--three=3 \\\n--four=4 \\\n\n  --five=a=b \"\nC=\nD=''\nPATH=/bin:/sbin"
	read := func(path string, _ bool) facts.Settings { return EnvSettings(path, []byte(file)) }
	service := ResolveService(UnitSettings("unit", []byte(unit)), nil, read)
	if flags := Flags(service.Command); len(service.Ignored) > 0 || len(flags) != 7 || flags.Value("root") != "/var" {
		t.Errorf("got %+v", service)
	}
}
