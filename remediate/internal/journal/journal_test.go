package journal

import (
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/fixtures"
)

func TestRunKilledBeforeItsJournalDoesNotBlockTheNext(t *testing.T) {
	state := fixtures.Root(t, map[string]string{"/runs/0001-x/.kdoctor-tmp": ""})
	for _, number := range []string{"0002-", "0003-"} {
		run, err := Create(state, fix.Request{All: true}, apiserver.KubeconfigFlags{})
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(run.ID, number) {
			t.Fatalf("the run is %s, not %s", run.ID, number)
		}
	}
}

func TestFieldsThatTheFirstReleaseLacksAreDerived(t *testing.T) {
	const followUp = "Then, on each worker: sudo kdoctor fix --server https://192.0.2.1:6443"
	state := fixtures.Root(t, map[string]string{
		"/runs/0001-x/journal.json": `{"version":1,"id":"0001-x","started":"2026-01-01T00:00:00Z","status":"unfinished",
			"request":"--taints --address 192.0.2.1","fixes":null,"steps":null,"notes":["A note.","` + followUp + `"]}`,
	})
	run := List(state)[0]
	if run.Address != "192.0.2.1" || !slices.Equal(run.FollowUps, []string{followUp}) {
		t.Errorf("got the address %q and the follow-ups %q", run.Address, run.FollowUps)
	}
}
