package release

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"kdoctor/internal/facts"
)

func TestMajorAndMinor(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		version      string
		major, minor int
	}{
		{"v1.34.3", 1, 34},
		{"1.34", 1, 34},
		{"v1.35.0-rc.1", 1, 35},
		{"1.34.3-eks", 1, 34},
		{"1.34.3@sha256:0123", 1, 34},
		{"1.7.24~ds1", 1, 7},
		{"v2.4.2+unknown", 2, 4},
		{"3.10.1", 3, 10},
		{"stable-1.34", 1, 34},
		{"ci/v1.36.0-alpha.1", 1, 36},
		{"stable-1", 0, 0},
		{"1.", 0, 0},
		{"latest", 0, 0},
		{"", 0, 0},
	} {
		if major, minor := Major(test.version), Minor(test.version); major != test.major || minor != test.minor {
			t.Errorf("%q is read as %d.%d, want %d.%d", test.version, major, minor, test.major, test.minor)
		}
	}
}

func TestContainerdDefaults(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		version       string
		configVersion int
		pauseTag      string
	}{
		{"", 0, ""},
		{"1.7.24~ds1", 2, "3.8"},
		{"v2.2.0", 3, "3.10.1"},
		{"v2.3.0", 4, "3.10.2"},
		{"v3.0.0", 4, ""},
	} {
		if got := HighestConfigVersion(test.version); got != test.configVersion {
			t.Errorf("HighestConfigVersion(%q) = %d, want %d", test.version, got, test.configVersion)
		}
		if got := DefaultPauseTag(test.version); got != test.pauseTag {
			t.Errorf("DefaultPauseTag(%q) = %q, want %q", test.version, got, test.pauseTag)
		}
	}
}

func TestPreflightNeeds(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		program string
		minor   int
		want    bool
	}{
		{"crictl", 30, true},
		{"crictl", 31, false},
		{"conntrack", 31, true},
		{"conntrack", 32, false},
		{"conntrack", 0, false},
		{"losetup", 31, false},
		{"losetup", 32, true},
		{"mount", 0, true},
	} {
		if got := PreflightNeeds(test.program, test.minor); got != test.want {
			t.Errorf("PreflightNeeds(%q, %d) = %t", test.program, test.minor, got)
		}
	}
}

func TestTheSchedulersRoleGrowsWithTheRelease(t *testing.T) {
	t.Parallel()
	for resource, since := range map[string]int{"volumeattachments": 32, "resourceclaims": 34} {
		covers := func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource) }
		before := Grants(facts.Scheduler, since-1)[0].Rules
		after := Grants(facts.Scheduler, since)[0].Rules
		if slices.ContainsFunc(before, covers) || !slices.ContainsFunc(after, covers) {
			t.Errorf("the scheduler should need %s exactly from 1.%d on", resource, since)
		}
	}
}
