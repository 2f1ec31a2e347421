package follow

import (
	"context"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/cri"
)

// longestSandboxSetup is how long the kubelet waits for a sandbox, which has its address before the runtime lists it.
const longestSandboxSetup = 4 * time.Minute

// reservations compares the addresses that host-local has handed out with the runtime's sandboxes.
func (f Follower) reservations(ctx context.Context) facts.Fact[facts.Reservations] {
	node := &f.Snapshot.Node
	active := node.CNI.Active(node.Runtime.Kind)
	if active == nil || active.ReservationDir == "" {
		return facts.Fact[facts.Reservations]{}
	}

	paths, dir := f.Run.FS.List(active.ReservationDir)
	if !dir.OK() {
		return facts.Missing[facts.Reservations](dir.Outcome)
	}
	sandboxes, err := sandboxIDs(ctx, node.Runtime.Socket)
	if err != nil {
		return facts.Missing[facts.Reservations](cri.OutcomeOf(err))
	}
	found := facts.Reservations{Dir: dir.Path}
	batch := f.Run.FS.Batch(1)
	for _, path := range paths {
		if _, err := netip.ParseAddr(filepath.Base(path)); err != nil { // its lock, or the last address handed out
			continue
		}
		data, file := batch.Read(path)
		if !file.OK() {
			continue
		}
		found.Total++
		id, _, _ := strings.Cut(string(data), "\n") // the interface's name follows
		if !sandboxes[strings.TrimSpace(id)] && f.Snapshot.Taken.Sub(file.Modified) > longestSandboxSetup {
			found.Leaked++
		}
	}
	return facts.Known(found)
}

func sandboxIDs(ctx context.Context, socket string) (map[string]bool, error) {
	conn, err := cri.Dial(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	list, err := runtimeapi.NewRuntimeServiceClient(conn).ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	ids := map[string]bool{}
	for _, sandbox := range list.GetItems() {
		ids[sandbox.GetId()] = true
	}
	return ids, err
}
