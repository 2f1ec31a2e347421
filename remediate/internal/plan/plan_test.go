package plan

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func inspect(t *testing.T, path string, visit func(ast.Node)) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		visit(node)
	}
}

// The compiler cannot tell whether a type switch is complete, so this reads both sides' source.
func TestEveryActionHasAPlanner(t *testing.T) {
	declared := map[string]bool{}
	paths, _ := filepath.Glob(fixtures.Path(t, "internal/finding/remedy/*.go"))
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		inspect(t, path, func(node ast.Node) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name != "Remedy" && spec.Name.Name != "Action" {
				declared[spec.Name.Name] = true
			}
		})
	}
	planned := map[string]bool{}
	inspect(t, "actions.go", func(node ast.Node) {
		if clause, ok := node.(*ast.CaseClause); ok {
			for _, action := range clause.List {
				planned[action.(*ast.SelectorExpr).Sel.Name] = true
			}
		}
	})
	if diff := cmp.Diff(declared, planned); diff != "" {
		t.Errorf("the actions differ (-in package remedy +in actions.go):\n%s", diff)
	}
}

func TestSystemdCgroupGoesWhereItTakesEffect(t *testing.T) {
	const old = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc`
	const current = `[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc`
	const short = "[plugins.cri.containerd.runtimes.runc"
	const kind, on = "]\n  runtime_type = \"io.containerd.runc.v2\"\n", ".options]\n  SystemdCgroup = true\n"
	for _, test := range []struct {
		release  string
		version  int
		in, want string
	}{
		{"1.7.24", 1, "", "version = 2\n\n" + old + kind + "\n" + old + on},
		{"1.7.24", 1, old + on, "version = 2\n" + old + on + "\n" + old + kind},
		{"1.6.20", 1, "[plugins.cri]\n", "[plugins.cri]\n\n" + short + kind + "\n" + short + on},
		{"2.1.4", 3, "version = 3\n" + current + ".options]\n", "version = 3\n" + current + on},
		{"2.1.4", 2, "version = 2\n", "version = 2\n\n" + old + on},
		{"2.4.2", 3, "version = 3\n" + old + ".options]\n", "version = 3\n" + old + on},
		{"2.4.2", 2, "version = 2\n" + current + ".options]\n", "version = 2\n" + current + on},
		{"2.2.10", 3, "disabled_plugins = ['zfs']\n", "disabled_plugins = ['zfs']\n\n" + current + on},
		{"2.3.0", 4, "version = 4\n", "version = 4\n\n" + current + on},
	} {
		runtime := facts.Runtime{
			Program: facts.Program{Version: test.release},
			Config:  facts.RuntimeConfig{Files: make([]facts.ConfigFile, 1)},
		}
		got, err := setInContainerd([]byte(test.in), runtime, test.version, facts.SystemdCgroup, true)
		if diff := cmp.Diff(test.want, string(got)); err != nil || diff != "" {
			t.Errorf("%s, %q: %v %s", test.release, test.in, err, diff)
		}
	}
}

// Under 2.2 a handler in the newer table would hide all that an import has in the older one.
func TestAnImportsVersionDecidesTheTable(t *testing.T) {
	runtime := facts.Runtime{
		Program: facts.Program{Version: "2.2.10"},
		Config:  facts.RuntimeConfig{Files: make([]facts.ConfigFile, 2)},
	}
	got, err := setInContainerd([]byte("version = 3\n"), runtime, 2, facts.SystemdCgroup, true)
	want := "version = 3\n\n[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc.options]\n  SystemdCgroup = true\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFlagGoesWithItsValue(t *testing.T) {
	const manifest = "c:\n  command: [k, --port, '0', --ports=1]\n  args:\n  - --v=1\n  - --port=0\n"
	got, err := withoutFlag([]byte(manifest), []string{"c"}, "port")
	if want := "c:\n  command: [k, --ports=1]\n  args:\n  - --v=1\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheSysctlFileSortsLast(t *testing.T) {
	for want, files := range map[string][]string{
		"99-zz-kdoctor.conf": {"/usr/lib/sysctl.d/50-a.conf", "/etc/sysctl.d/99-sysctl.conf"},
		"zz-kdoctor.conf":    {"/etc/sysctl.d/k8s.conf"},
		"zzz-kdoctor.conf":   {"/etc/sysctl.d/k8s.conf", "/etc/sysctl.d/zz.conf", "/etc/sysctl.d/zzz-kdoctor.conf"},
	} {
		if got := winningSysctlFile(files); got != "/etc/sysctl.d/"+want {
			t.Errorf("%v: got %s", files, got)
		}
	}
}
