package finding

import (
	"fmt"
	"strings"
	"testing"

	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

func onNode(id checkid.ID, status Status, suspects ...checkid.ID) Finding {
	return Finding{ID: id, Status: status, Node: "n", Links: Links{Suspects: Any(suspects...)}}
}

// describe writes each finding as id:status<cause.
func describe(findings []Finding) string {
	var words []string
	for _, f := range findings {
		word := fmt.Sprint(f.ID, ":", f.Status)
		for _, cause := range f.CausedBy {
			word += "<" + string(cause.ID)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestLink(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		findings []Finding
		want     string
	}{
		"only the nearest cause is kept": {
			[]Finding{onNode("a", Fail), onNode("b", Fail, "a"), onNode("c", Fail, "a", "b")},
			"a:fail b:fail<a c:fail<b",
		},
		"a warning explains nothing": {
			[]Finding{onNode("a", Warn), onNode("b", Fail, "a")},
			"a:warn b:fail",
		},
		"an unknown explains only an unknown": {
			[]Finding{onNode("a", Unknown), onNode("b", Fail, "a"), onNode("c", Unknown, "a")},
			"a:unknown b:fail c:unknown<a",
		},
		"a cycle keeps a root cause": {
			[]Finding{onNode("a", Fail, "b"), onNode("b", Fail, "a")},
			"a:fail<b b:fail",
		},
		"a start downgrades its symptoms": {
			[]Finding{onNode("a", Fail).StartingIf(true), onNode("b", Fail, "a"), onNode("c", Unknown, "a")},
			"a:warn b:warn<a c:skip<a",
		},
		"a lasting cause overrules a start": {
			[]Finding{onNode("a", Fail), onNode("b", Fail, "a").StartingIf(true)},
			"a:fail b:fail<a",
		},
		"a fault explains whatever requires what it breaks": {
			[]Finding{onNode("a", Fail).Breaks(capability.DiskSpace), onNode("b", Fail).Requires(capability.Sandboxes)},
			"a:fail b:fail<a",
		},
		"a fault of another instance explains nothing": {
			[]Finding{
				onNode("a", Fail).Breaks(capability.Manifest).Affects("etcd"),
				onNode("b", Fail).Requires(capability.Running.Of("kube-scheduler")),
			},
			"a:fail b:fail",
		},
		"a fatal error accepts only the faults that it supports": {
			[]Finding{
				onNode("a", Fail).Breaks(capability.DiskSpace),
				onNode("b", Fail).Requires(capability.DiskSpace).WithFatalError("unknown flag: --x"),
				onNode("c", Fail).Requires(capability.DiskSpace).WithFatalError("write /x: No space left on device"),
			},
			"a:fail b:fail c:fail<a",
		},
		"a fatal error supports a fault in the file that it names": {
			[]Finding{
				onNode("a", Fail).Evidencef("/etc/x.yaml", "is empty"),
				onNode("b", Fail, "a").WithFatalError("cannot load /etc/x.yaml"),
				onNode("c", Fail, "a").WithFatalError("cannot load /etc/y.yaml"),
			},
			"a:fail b:fail<a c:fail",
		},
		"a failure on another node is not a cause": {
			[]Finding{{ID: "a", Status: Fail, Node: "other"}, onNode("b", Fail, "a")},
			"a:fail b:fail",
		},
		"a failure in the cluster is a cause on every node": {
			[]Finding{{ID: "a", Status: Fail, Node: "other", Shared: true}, onNode("b", Fail, "a")},
			"a:fail b:fail<a",
		},
		"an alias matches like a subject": {
			[]Finding{
				onNode("a", Fail).Affects("x"),
				onNode("b", Fail).Because(About("x", "a")),
				onNode("c", Fail).Because(About("y", "a")),
			},
			"a:fail b:fail<a c:fail",
		},
	} {
		Link(test.findings)
		if got := describe(test.findings); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
