package kubeadm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/etcd"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// maxDataAge is how long before its manifest went etcd may have written last. Leases make it write every few seconds.
const maxDataAge = 10 * time.Minute

// findEtcdData returns the data directory: the manifest's or, without one, the last written of those in the usual places.
func findEtcdData(fs rootfs.FS, node *facts.Node) (string, error) {
	if node.Manifest(facts.EtcdServer) != nil {
		return facts.EtcdDataDir(node), nil
	}
	var databases []facts.File
	for _, parent := range []string{"/var/lib", "/var", "/data", "/srv", "/mnt", "/opt", ""} {
		for _, dir := range []string{"/*etcd*", "/*etcd*/*"} {
			for _, path := range fs.Glob(parent + dir + etcd.DatabaseFile) {
				databases = append(databases, fs.Stat(path))
			}
		}
	}
	if len(databases) == 0 {
		return "", errors.New("no data of etcd was found")
	}
	latest := slices.MaxFunc(databases, func(a, b facts.File) int { return a.Modified.Compare(b.Modified) })
	return strings.TrimSuffix(latest.Path, etcd.DatabaseFile), nil
}

// EtcdData is what a manifest would start etcd on.
type EtcdData struct {
	Dir     string
	Written time.Time
	Members int
}

// etcdDataOf refuses a manifest that would give etcd no data, old data, or another member's.
func (c *Config) etcdDataOf(pod *corev1.Pod, force bool) (EtcdData, []facts.EtcdMember, error) {
	flags := flagsOf(pod)
	dir := hostPathOf(pod, flags.last("data-dir"))
	database := c.fs.Stat(dir + etcd.DatabaseFile)
	if dir == "" || !database.OK() {
		return EtcdData{}, nil, fmt.Errorf("%s has no data of etcd, and kdoctor never starts an empty one. "+
			"Restore a backup there, or add --config with the right etcd.local.dataDir", flags.last("data-dir"))
	}
	if doubt := c.doubtAbout(database); doubt != "" && !force {
		return EtcdData{}, nil, fmt.Errorf("the configuration names %s for etcd's data, but %s. Add --config with the right "+
			"etcd.local.dataDir, or --force if that one is right", dir, doubt)
	}
	members, err := etcd.StoredMembers(c.fs.Root + database.Path)
	if err != nil {
		return EtcdData{}, nil, fmt.Errorf("%s cannot be read: %w", database.Path, err)
	}
	// etcd 3.5 may not have written the name of a member that joined.
	name, peerURL := flags.last("name"), flags.last("initial-advertise-peer-urls")
	i := slices.IndexFunc(members, func(m facts.EtcdMember) bool { return m.Name == name || m.Name == "" && m.PeerURL == peerURL })
	if i < 0 {
		return EtcdData{}, nil, fmt.Errorf("the data in %s knows no member named %s", dir, name)
	}
	members[i].Name = name
	return EtcdData{Dir: dir, Written: database.Modified, Members: len(members)}, members, nil
}

// doubtAbout says why a database may be one that a restore has left behind, or returns "".
func (c *Config) doubtAbout(database facts.File) string {
	latest, _ := findEtcdData(c.fs, c.node)
	if latest != "" && c.fs.Stat(latest+etcd.DatabaseFile).Modified.After(database.Modified) {
		return latest + " was written later"
	}
	if isStale(database, c.node) {
		return "that was last written long before " + c.node.ManifestDir.Path + " changed, so etcd may have used another directory"
	}
	return ""
}

func isStale(database facts.File, node *facts.Node) bool {
	return node.ManifestDir.Modified.Sub(database.Modified) > maxDataAge
}

// withMembers names the other members, as kubeadm join does. If the data were ever lost, etcd would otherwise found a
// cluster of its own.
func withMembers(pod *corev1.Pod, members []facts.EtcdMember) {
	var peers []string
	for i, member := range members {
		peers = append(peers, cmp.Or(member.Name, fmt.Sprint("member", i))+"="+member.PeerURL)
	}
	container := &pod.Spec.Containers[0]
	container.Command = slices.DeleteFunc(container.Command, func(word string) bool { return strings.HasPrefix(word, "--initial-cluster") })
	container.Command = append(container.Command, "--initial-cluster="+strings.Join(peers, ","), "--initial-cluster-state=existing")
	slices.Sort(container.Command[1:])
}
