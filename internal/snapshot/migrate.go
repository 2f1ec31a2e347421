package snapshot

import (
	"strings"

	"kdoctor/internal/facts"
)

// migrate fills the fields that older snapshots of format version 1 have only as a part of an
// error's text. That text is frozen in those files, so it is safe to match here and nowhere else.
func migrate(snapshot *facts.Snapshot) {
	cluster := &snapshot.Cluster
	if cluster.Access.OK() || cluster.AttemptedServer != "" {
		return
	}
	// The text was "SERVER with KUBECONFIG: REASON".
	server, _, found := strings.Cut(cluster.Access.Error, " with ")
	if found && strings.HasPrefix(server, "http") {
		cluster.AttemptedServer = server
	}
	cluster.OffMachine = strings.Contains(cluster.Access.Error, "--no-network")
}
