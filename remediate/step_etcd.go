package remediate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"kdoctor/internal/client/etcd"
	"kdoctor/internal/gather"
)

// etcdBackup keeps a consistent copy of etcd's data beside the journal. Undo never puts it back:
// that would lose what has been written since.
type etcdBackup struct {
	DataDir string `json:"dataDir"`
}

func (b *etcdBackup) describe() Description {
	return Description{Text: "Keep a copy of etcd's data beside the journal"}
}

func (b *etcdBackup) undo(context.Context, *machine) error { return nil }

func (b *etcdBackup) apply(ctx context.Context, m *machine) error {
	client := etcdOf(ctx, m)
	defer client.Close()
	brief, cancel := context.WithTimeout(ctx, gather.DefaultTimeout)
	defer cancel()
	if client.Members(brief).OK() {
		file, err := os.OpenFile(filepath.Join(m.run.dir, "etcd-snapshot.db"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(client.Snapshot(ctx, file), file.Sync(), file.Close())
	}
	// While the database is held open here, no etcd can start on it.
	db, err := openEtcdData(b.DataDir)
	if err != nil {
		return err
	}
	defer db.Close()
	copied := filepath.Join(m.run.dir, "etcd-data")
	if err := errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(b.DataDir))); err != nil {
		return err
	}
	_, err = execute(ctx, "sync", "-f", copied)
	return err
}

func openEtcdData(dir string) (*bbolt.DB, error) {
	db, err := bbolt.Open(filepath.Join(dir, "member", "snap", "db"), 0o600, &bbolt.Options{ReadOnly: true, Timeout: 3 * time.Second})
	if err != nil {
		return nil, fmt.Errorf("etcd neither answers nor lets go of its data in %s: %w", dir, err)
	}
	return db, nil
}

// storedMembers counts the members in the data of an etcd that is down.
func storedMembers(dir string) (count int, err error) {
	db, err := openEtcdData(dir)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if members := tx.Bucket([]byte("members")); members != nil {
			count = members.Stats().KeyN
		}
		return nil
	})
	return count, err
}

// etcdOf reads the manifests as they are now.
func etcdOf(ctx context.Context, m *machine) *etcd.Client {
	return etcd.NewClient(m.options.FS(), m.options.Dialer(), gather.NodeFiles(ctx, m.options))
}

// etcdPeer changes the peer address under which the only member lists itself.
type etcdPeer struct {
	move
}

func (e *etcdPeer) describe() Description {
	return Description{Text: fmt.Sprintf("Change the address of etcd's member from %s to %s", e.From, e.To)}
}

func (e *etcdPeer) apply(ctx context.Context, m *machine) error { return e.inEtcd(ctx, m) }

func (e *etcdPeer) undo(ctx context.Context, m *machine) error {
	return move{From: e.To, To: e.From}.inEtcd(ctx, m)
}

func (v move) inEtcd(ctx context.Context, m *machine) error {
	ctx, cancel := context.WithTimeout(ctx, gather.DefaultTimeout)
	defer cancel()
	client := etcdOf(ctx, m)
	defer client.Close()
	members := client.Members(ctx)
	if !members.OK() {
		return fmt.Errorf("%s: %w", members.Error, errNotUp)
	}
	for _, member := range members.Value {
		if moved := v.inValue(member.PeerURL); moved != member.PeerURL {
			if err := client.UpdatePeerURL(ctx, member.ID, moved); err != nil {
				return fmt.Errorf("%w: %w", err, errNotUp)
			}
		}
	}
	return nil
}
