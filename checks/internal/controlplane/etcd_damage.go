package controlplane

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const etcdIntegrityID checkid.ID = "etcd.integrity"

// damageErrors are what etcd's three stores say of their own files: the database, the write-ahead log and the snapshots.
func damageErrors() []string {
	return append(capability.DamagedDatabaseErrors(),
		"failed to recover v3 backend", "data inconsistency",
		"walpb:", "wal: ", "failed to read wal", "failed to open wal", "was the raft log corrupted", "snap: ",
	)
}

// EtcdIntegrity finds an etcd that exits over the state of its own files.
func EtcdIntegrity() check.Check {
	return check.Check{
		ID:     etcdIntegrityID,
		Title:  "etcd can read its data",
		Needs:  check.NeedsLive | check.NeedsControlPlane,
		Reads:  input.Runtime | input.Health,
		Breaks: []capability.Kind{capability.Inputs},
		Signs:  damageErrors(),
		Run:    checkEtcdIntegrity,
		Description: `After a power cut, a full disk or a copy taken while it ran, etcd may exit with "failed to recover v3
			backend from snapshot", "walpb: crc mismatch" or a panic in bbolt. No restart helps.`,
		Method: `etcd's fatal error is compared with those of its database, write-ahead log and snapshots.`,
		ManualFix: `Copy the data directory away. Then replace the member if others have a quorum, and otherwise restore a
			snapshot. kdoctor never changes etcd's data.`,
	}
}

func checkEtcdIntegrity(v *check.View) []finding.Finding {
	if v.Node.Manifest(facts.EtcdServer) == nil {
		return check.OrDefault(v.UnknownIfPKIDenied(), check.Skip("", "etcd does not run on this node"))
	}
	dataDir := facts.EtcdDataDir(&v.Node)
	if v.ComponentWorks(facts.EtcdServer) {
		return check.Single(check.Pass(dataDir, "etcd runs on its data in %s", dataDir))
	}
	fatal := v.FatalLogLineOf(facts.EtcdServer)
	// The same stores report that they may not open a file, or have no room for it.
	isAboutAccess := check.MentionsAny(fatal.Text, "permission denied", "no space left", "read-only file system", "already locked")
	if isAboutAccess || !check.MentionsAny(fatal.Text, damageErrors()...) {
		return check.Single(check.Skip("", "etcd does not work, and has not exited over its data"))
	}
	f := check.Fail(dataDir, "etcd's data in %s is damaged", dataDir).
		WithEvidence(check.LogEvidence("its log", fatal)...).
		Advise("Copy that directory to a safe place first. If other members have a quorum, remove this member and add it "+
			"again with an empty directory. Otherwise restore a backup with etcdutl. %s", afterDataChange).
		Affects(facts.EtcdServer)
	return check.Single(f)
}
