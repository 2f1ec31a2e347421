package remediate

import (
	"maps"
	"os"
	"strings"
	"testing"

	"kdoctor/internal/finding/fix"
)

// version1 has the form of the first release, which has no checksum.
const version1 = `{"version":1,"id":"0001-x","started":"2026-01-01T00:00:00Z","request":"--all","status":"done","fixes":[],
	"steps":[{"phase":1,"state":"applied","file":{"path":"/file",
	"before":{"data":"b2xk","mode":384,"uid":0,"gid":0},"after":{"data":"bmV3","mode":384,"uid":0,"gid":0}}}]}`

func nodeWithJournal(t *testing.T, text string) *fakeNode {
	node := newFakeNode(t)
	node.write(t, "/file", "new", 0o600)
	must(t, os.MkdirAll(node.stateDir+"/runs/0001-x", 0o700))
	must(t, os.WriteFile(node.stateDir+"/runs/0001-x/journal.json", []byte(text), 0o600))
	return node
}

func expectUntouched(t *testing.T, text, reason string) {
	t.Helper()
	node := nodeWithJournal(t, text)
	before := node.tree(t)
	for _, force := range []bool{false, true} {
		_, err := Undo(t.Context(), node.options(), "", force)
		if err == nil || !strings.Contains(err.Error(), reason) || !maps.Equal(before, node.tree(t)) {
			t.Errorf("got %v for %s", err, text)
		}
	}
}

func TestJournalVersion1(t *testing.T) {
	node := nodeWithJournal(t, version1)
	_, err := Undo(t.Context(), node.options(), "", false)
	must(t, err)
	expectFile(t, node.root+"/file", "old")
	if run := History(node.options()).Runs[0]; run.Status != fix.Undone {
		t.Errorf("got %+v", run)
	}
}

func TestADamagedJournalIsNotFollowed(t *testing.T) {
	_, steps, _ := strings.Cut(version1, `"fixes":[]`)
	for _, damage := range [][2]string{
		{`"before"`, `"befor"`},
		{`"b2xk"`, `"b2x"`},
		{steps, `}`},
		{steps, `,"steps":[]}`},
		{steps, `,"steps":[null]}`},
		{steps, `,"st`},
		{`"applied"`, `"applies"`},
		{`"state":"applied",`, ``},
		{`"done"`, `"undone"`},
		{`"phase":1`, `"phase":9`},
		{`"/file"`, `"file"`},
		{`"steps":[`, `"steps":[{"phase":1,"state":"applied","command":{}},`},
		{`"steps":[`, `"steps":[{"phase":1,"state":"applied","issue":{"edits":[null]}},`},
		{`"file":{`, `"enable":{"unit":"u","before":"disabled"},"file":{`},
		{`"version":1`, `"version":2`},
	} {
		expectUntouched(t, strings.Replace(version1, damage[0], damage[1], 1), "is damaged")
	}
	expectUntouched(t, `{"version":3}`, "newer kdoctor")
}

func TestTheChecksumFindsWhatNothingElseCan(t *testing.T) {
	_, executor := plannedEdit(t)
	must(t, applyRun(t.Context(), executor))
	written, err := os.ReadFile(executor.run.Dir() + "/journal.json")
	must(t, err)
	expectUntouched(t, strings.Replace(string(written), `"b2xk"`, `"b2w="`, 1), "is damaged: its checksum")
	expectUntouched(t, strings.Replace(string(written), `"version": 2`, `"version": 1`, 1), "is damaged: its checksum")

	// Another layout is the same journal.
	node := nodeWithJournal(t, strings.ReplaceAll(string(written), "\n", "\r\n\t"))
	_, err = Undo(t.Context(), node.options(), "", false)
	must(t, err)
}
