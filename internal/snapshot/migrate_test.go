package snapshot

import (
	"fmt"
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

// oldSnapshot decodes a file in which only the error's text tells why the API could not be read.
func oldSnapshot(t *testing.T, accessError string) *facts.Snapshot {
	t.Helper()
	file := fmt.Sprintf(`{"formatVersion": 1, "snapshot": {"taken": "2026-01-02T03:04:05Z",
		"cluster": {"access": {"state": %q, "error": %q}}}}`, facts.Failed, accessError)
	decoded, err := Decode(strings.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestAnOldSnapshotGetsItsFieldsFromTheErrorText(t *testing.T) {
	const noNetwork = " with /etc/kubernetes/admin.conf: not on this machine, and --no-network is set"
	for _, test := range []struct {
		text, server string
		offMachine   bool
	}{
		{"https://192.0.2.1:6443 with /etc/kubernetes/admin.conf: connection refused", "https://192.0.2.1:6443", false},
		{"https://[2001:db8::1]:6443" + noNetwork, "https://[2001:db8::1]:6443", true},
		{"no kubeconfig with credentials", "", false},
		{"", "", false},
	} {
		cluster := oldSnapshot(t, test.text).Cluster
		if cluster.AttemptedServer != test.server || cluster.OffMachine != test.offMachine {
			t.Errorf("%q gave %q and %v", test.text, cluster.AttemptedServer, cluster.OffMachine)
		}
	}
}

func TestMigrationKeepsWhatASnapshotStates(t *testing.T) {
	const server = "https://192.0.2.2:6443"
	current := oldSnapshot(t, "https://192.0.2.1:6443 with admin.conf: --no-network")
	current.Cluster.AttemptedServer = server
	current.Cluster.OffMachine = false
	migrate(current)
	if cluster := current.Cluster; cluster.AttemptedServer != server || cluster.OffMachine {
		t.Errorf("got %q and %v", cluster.AttemptedServer, cluster.OffMachine)
	}
}

func TestTheAttemptedServerIsAnonymizedLikeTheErrorText(t *testing.T) {
	for _, host := range []string{"api.acme.test", "[2001:db8:1234:5678::1]"} {
		anonymous, err := Anonymize(oldSnapshot(t, "https://"+host+":6443 with admin.conf: --no-network is set"))
		if err != nil {
			t.Fatal(err)
		}
		// The second is a file that an old release anonymized: it has only the text.
		for _, got := range []*facts.Snapshot{anonymous, oldSnapshot(t, anonymous.Cluster.Access.Error)} {
			server := got.Cluster.AttemptedServer
			agrees := strings.HasPrefix(got.Cluster.Access.Error, server+" with ")
			if strings.Contains(server, host) || !agrees || !got.Cluster.OffMachine {
				t.Errorf("%s gave %q, %q and %v", host, server, got.Cluster.Access.Error, got.Cluster.OffMachine)
			}
		}
	}
}
