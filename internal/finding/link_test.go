package finding

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/finding/checkid"
)

func made(id checkid.ID, status Status, suspects ...checkid.ID) Finding {
	return Finding{ID: id, Status: status, Node: "n", Suspects: Any(suspects...)}
}

func TestLink(t *testing.T) {
	for name, test := range map[string]struct {
		findings []Finding
		want     string
	}{
		"only the nearest cause":       {[]Finding{made("a", Fail), made("b", Fail, "a"), made("c", Fail, "a", "b")}, "a:fail b:fail<a c:fail<b "},
		"a warning explains nothing":   {[]Finding{made("a", Warn), made("b", Fail, "a")}, "a:warn b:fail "},
		"a circle keeps a root":        {[]Finding{made("a", Fail, "b"), made("b", Fail, "a")}, "a:fail<b b:fail "},
		"a start excuses its symptoms": {[]Finding{made("a", Fail).StartingIf(true), made("b", Fail, "a"), made("c", Unknown, "a")}, "a:warn b:warn<a c:skip<a "},
		"a lasting cause overrules it": {[]Finding{made("a", Fail), made("b", Fail, "a").StartingIf(true)}, "a:fail b:fail<a "},
		"another node's is no cause":   {[]Finding{{ID: "a", Status: Fail, Node: "other"}, made("b", Fail, "a")}, "a:fail b:fail "},
	} {
		Link(test.findings)
		got := ""
		for _, f := range test.findings {
			got += fmt.Sprint(f.ID, ":", f.Status)
			for _, cause := range f.CausedBy {
				got += "<" + string(cause.ID)
			}
			got += " "
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
