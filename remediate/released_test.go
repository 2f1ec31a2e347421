package remediate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/sys/proc"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/step"
)

// recording is one of the archives that testdata/v1/journals/README.md describes.
type recording map[string]string

// below returns the entries below a directory of the archive, by absolute path.
func (r recording) below(dir string) map[string]string {
	found := map[string]string{}
	for name, text := range r {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			found["/"+rest] = text
		}
	}
	return found
}

// rows returns the fields of each line of an entry.
func (r recording) rows(name string) [][]string {
	var rows [][]string
	for line := range strings.Lines(r[name]) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}

func TestReleasedJournalsAreUndone(t *testing.T) {
	for _, name := range []string{"every-kind", "host", "certificates", "interrupted", "half-undone"} {
		t.Run(name, func(t *testing.T) {
			archive, err := txtar.ParseFile(fixtures.Path(t, "testdata/v1/journals/"+name+".txtar"))
			must(t, err)
			r := recording{}
			for _, file := range archive.Files {
				r[file.Name] = string(file.Data)
			}
			node := newFakeNode(t)
			r.restoreFiles(t, node)
			api := r.restoreDaemons(t, node)
			node.run = r.replayCommands(t)

			_, err = Undo(t.Context(), node.options(), "", false)
			must(t, err)

			r.expectFiles(t, node)
			r.expectDaemons(t, node)
			r.expectObjects(t, api)
			if status := History(node.options()).Runs[0].Status; status != fix.Undone {
				t.Errorf("the run is %s", status)
			}
		})
	}
}

func (r recording) restoreFiles(t *testing.T, node *fakeNode) {
	for path, text := range r.below("state") {
		if os.Geteuid() != 0 { // only root can give a file away
			text = regexp.MustCompile(`"uid": \d+`).ReplaceAllString(text, fmt.Sprint(`"uid": `, os.Geteuid()))
			text = regexp.MustCompile(`"gid": \d+`).ReplaceAllString(text, fmt.Sprint(`"gid": `, os.Getegid()))
		}
		must(t, os.MkdirAll(filepath.Dir(node.stateDir+path), 0o700))
		must(t, os.WriteFile(node.stateDir+path, []byte(text), 0o600))
	}
	for _, row := range r.rows("after/stat") {
		path := row[0]
		must(t, os.MkdirAll(filepath.Dir(node.root+path), 0o755))
		switch row[1] {
		case "file":
			mode, _ := strconv.ParseUint(row[2], 8, 32)
			node.write(t, path, r["after/files"+path], fs.FileMode(mode))
		case "link":
			must(t, os.Symlink(row[5], node.root+path))
		}
	}
	for _, row := range r.rows("after/sysctls") {
		node.write(t, proc.SysctlPath(row[0]), row[1]+"\n", 0o644)
	}
}

func (r recording) restoreDaemons(t *testing.T, node *fakeNode) *fakeAPI {
	for _, row := range r.rows("after/units") {
		node.systemd.enabled[row[0]] = row[1]
		node.systemd.active[row[0]] = row[2]
	}
	node.etcd.members = r.etcdMembers("after")
	api := node.startAPI(t)
	node.api.Access.CA = journal.List(node.stateDir)[0].Cluster
	for path, object := range r.below("after/objects") {
		api.objects[strings.TrimSuffix(path, ".json")] = object
	}
	for _, app := range []string{"kube-dns", "kube-proxy"} {
		api.objects["/api/v1/podsk8s-app="+app] = r["after/pods-"+app+".json"]
	}
	return api
}

func (r recording) etcdMembers(state string) []facts.EtcdMember {
	var list struct{ Members []struct{ PeerURLs []string } }
	_ = json.Unmarshal([]byte(r[state+"/etcd-members.json"]), &list) // most recordings have none
	var members []facts.EtcdMember
	for _, member := range list.Members {
		members = append(members, facts.EtcdMember{PeerURL: member.PeerURLs[0]})
	}
	return members
}

// replayCommands expects the commands that the release ran, in their order, and gives their answers.
func (r recording) replayCommands(t *testing.T) step.Runner {
	left := slices.Collect(strings.Lines(r["commands.jsonl"]))
	t.Cleanup(func() {
		if len(left) > 0 {
			t.Errorf("not run: %s", left)
		}
	})
	return func(_ context.Context, argv ...string) ([]byte, error) {
		var next struct {
			Argv   []string
			Exit   int
			Stdout string
		}
		if len(left) == 0 || json.Unmarshal([]byte(left[0]), &next) != nil || !slices.Equal(argv, next.Argv) {
			t.Fatalf("ran %q, but the release ran %q", argv, next.Argv)
		}
		left = left[1:]
		if next.Exit != 0 {
			return nil, errors.New("exit status " + strconv.Itoa(next.Exit))
		}
		return []byte(next.Stdout), nil
	}
}

func (r recording) expectFiles(t *testing.T, node *fakeNode) {
	for _, row := range r.rows("undone/stat") {
		path := row[0]
		info, err := os.Lstat(node.root + path)
		if (err != nil) != (row[1] == "absent") {
			t.Errorf("%s should be %s: %v", path, row[1], err)
		}
		if err != nil {
			continue
		}
		owner := info.Sys().(*syscall.Stat_t)
		got := []string{fmt.Sprintf("%04o", info.Mode().Perm()), fmt.Sprint(owner.Uid), fmt.Sprint(owner.Gid)}
		if got[0] != row[2] || os.Geteuid() == 0 && !slices.Equal(got, row[2:5]) {
			t.Errorf("%s has mode and owner %v, not %v", path, got, row[2:5])
		}
		if row[1] == "file" {
			expectFile(t, node.root+path, r["undone/files"+path])
		} else if target, _ := os.Readlink(node.root + path); row[1] == "link" && target != row[5] {
			t.Errorf("%s leads to %q, not %q", path, target, row[5])
		}
	}
	for _, row := range r.rows("undone/sysctls") {
		if row[1] != "absent" { // the key goes with its module
			expectFile(t, node.root+proc.SysctlPath(row[0]), row[1]+"\n")
		}
	}
}

func (r recording) expectDaemons(t *testing.T, node *fakeNode) {
	for _, row := range r.rows("undone/units") {
		if got := []string{row[0], node.systemd.enabled[row[0]], node.systemd.active[row[0]]}; !slices.Equal(got, row) {
			t.Errorf("got %v, want %v", got, row)
		}
	}
	if diff := cmp.Diff(r.etcdMembers("undone"), node.etcd.members); diff != "" {
		t.Errorf("etcd's members (-want +got):\n%s", diff)
	}
}

func (r recording) expectObjects(t *testing.T, api *fakeAPI) {
	// object has what the steps change.
	type object struct {
		Metadata struct{ Labels map[string]string }
		Spec     corev1.NodeSpec
		Data     map[string]string
		Rules    []any
	}
	clustersOwnWork := cmp.Options{
		cmpopts.EquateEmpty(),
		cmpopts.IgnoreSliceElements(func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable }),
		cmpopts.IgnoreMapEntries(func(key, _ string) bool { return strings.HasPrefix(key, "jws-") }),
	}
	for path, text := range r.below("undone/objects") {
		var want, got object
		must(t, json.Unmarshal([]byte(text), &want))
		must(t, json.Unmarshal([]byte(api.objects[strings.TrimSuffix(path, ".json")]), &got))
		if diff := cmp.Diff(want, got, clustersOwnWork); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
	}
	for _, row := range r.rows("undone/objects-absent") {
		if _, exists := api.objects[row[0]]; exists {
			t.Errorf("%s still exists", row[0])
		}
	}
	var pods corev1.PodList
	_ = json.Unmarshal([]byte(r["after/pods-kube-dns.json"]), &pods) // most recordings have none
	for _, pod := range pods.Items {
		if !slices.Contains(api.deleted, "/api/v1/namespaces/kube-system/pods/"+pod.Name) {
			t.Errorf("%s was not recreated", pod.Name)
		}
	}
}
