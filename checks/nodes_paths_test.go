package checks

import (
	"testing"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/finding"
)

func TestTheMatrixNamesWhatLostPathsShare(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		lost    map[string][]string
		status  finding.Status
		subject string
	}{
		"none":      {status: finding.Pass},
		"one link":  {lost: map[string][]string{"a": {"c"}, "c": {"a"}}, status: finding.Fail, subject: "a c"},
		"one node":  {lost: map[string][]string{"a": {"c"}, "b": {"c"}, "c": {"a", "b"}}, status: finding.Fail, subject: "c"},
		"all links": {lost: map[string][]string{"a": {"b", "c"}, "b": {"c"}}, status: finding.Fail},
	} {
		var members []*check.Member
		for _, node := range []string{"a", "b", "c"} {
			member := &check.Member{Name: node, LostNodes: test.lost[node], Reaches: map[string]bool{"a": true, "b": true, "c": true}}
			delete(member.Reaches, node)
			for _, other := range member.LostNodes {
				member.Reaches[other] = false
			}
			members = append(members, member)
		}
		f := checkPaths(members)[0]
		if f.Status != test.status || f.Subject != test.subject || len(f.Evidence) != len(members) {
			t.Errorf("%s: got %s %q, with %+v", name, f.Status, f.Subject, f.Evidence)
		}
	}
}
