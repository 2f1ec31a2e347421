package step

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/sys/rootfs"
)

const (
	etcdCallTimeout = 5 * time.Second
	etcdLockTimeout = 3 * time.Second
)

// EtcdBackup keeps a consistent copy of etcd's data beside the journal. Undo never restores it:
// that would lose what has been written since.
type EtcdBackup struct {
	unconditional
	DataDir string `json:"dataDir"`
}

func (b *EtcdBackup) describe() fix.Description {
	return fix.Description{Text: "Keep a copy of etcd's data beside the journal"}
}

func (b *EtcdBackup) validate() error { return requirePath("data directory", b.DataDir) }

func (b *EtcdBackup) apply(ctx context.Context, t *Target) error {
	client := t.Env.Etcd(ctx)
	defer client.Close()
	probeCtx, cancel := context.WithTimeout(ctx, etcdCallTimeout)
	defer cancel()
	if !client.Members(probeCtx).OK() {
		return b.copyDataDir(ctx, t)
	}
	file, err := os.OpenFile(filepath.Join(t.Journal.Dir(), "etcd-snapshot.db"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(client.Snapshot(ctx, file), file.Sync(), file.Close())
}

func (b *EtcdBackup) undo(context.Context, *Target) error { return nil }

// copyDataDir backs up an etcd that is down.
func (b *EtcdBackup) copyDataDir(ctx context.Context, t *Target) error {
	dataDir, err := t.fs().Real(b.DataDir)
	if err != nil {
		return err
	}
	// While the database is open here, no etcd can start on it.
	db, err := openEtcdData(dataDir)
	if err != nil {
		return err
	}
	defer db.Close()
	backup := filepath.Join(t.Journal.Dir(), "etcd-data")
	if err := os.RemoveAll(backup); err != nil {
		return err
	}
	if err := os.CopyFS(backup, os.DirFS(dataDir)); err != nil {
		return err
	}
	_, err = t.Run(ctx, "sync", "-f", backup)
	return err
}

func openEtcdData(dir string) (*bbolt.DB, error) {
	options := &bbolt.Options{ReadOnly: true, Timeout: etcdLockTimeout}
	db, err := bbolt.Open(filepath.Join(dir, "member", "snap", "db"), 0o600, options)
	if err != nil {
		return nil, fmt.Errorf("etcd is not responding, and its data in %s cannot be opened: %w", dir, err)
	}
	return db, nil
}

// StoredEtcdMembers counts the members in the data directory of an etcd that is down.
func StoredEtcdMembers(fs rootfs.FS, dataDir string) (int, error) {
	onDisk, err := fs.Real(dataDir)
	if err != nil {
		return 0, err
	}
	db, err := openEtcdData(onDisk)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	count := 0
	err = db.View(func(tx *bbolt.Tx) error {
		if members := tx.Bucket([]byte("members")); members != nil {
			count = members.Stats().KeyN
		}
		return nil
	})
	return count, err
}

// EtcdPeer changes the peer URL under which the only member lists itself.
type EtcdPeer struct {
	unconditional
	Move
}

func (e *EtcdPeer) describe() fix.Description {
	return fix.Description{Text: fmt.Sprintf("Change the address of etcd's member from %s to %s", e.From, e.To)}
}

func (e *EtcdPeer) apply(ctx context.Context, t *Target) error { return movePeer(ctx, t, e.Move) }

func (e *EtcdPeer) undo(ctx context.Context, t *Target) error { return movePeer(ctx, t, e.reversed()) }

func movePeer(ctx context.Context, t *Target, move Move) error {
	ctx, cancel := context.WithTimeout(ctx, etcdCallTimeout)
	defer cancel()
	client := t.Env.Etcd(ctx)
	defer client.Close()
	members := client.Members(ctx)
	if !members.OK() {
		return fmt.Errorf("%s: %w", members.Error, errEtcdNotUp)
	}
	for _, member := range members.Value {
		moved := move.InValue(member.PeerURL)
		if moved == member.PeerURL {
			continue
		}
		if err := client.UpdatePeerURL(ctx, member.ID, moved); err != nil {
			return fmt.Errorf("%w: %w", err, errEtcdNotUp)
		}
	}
	return nil
}
