package plan

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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

func TestAHostNameIsNotGivenUpForAnAddress(t *testing.T) {
	for from, want := range map[string]bool{
		"https://api.example:6443": true, "api.example": true,
		"https://localhost:8080": false, "https://192.0.2.9:6443": false, "https://[2001:db8::1]:6443": false, "": false,
	} {
		if replacesName(from, "https://192.0.2.1:6443") != want || replacesName(from, "https://other.example") {
			t.Errorf("from %q: want %v", from, want)
		}
	}
}
