package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/cni"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/remediate/internal/step"
)

// backupMarginBytes must stay free beside the copy of etcd's data.
const backupMarginBytes = 64 << 20

const manualMove = "Nothing was changed. By hand, one control plane at a time: " +
	"(1) save etcd with etcdctl snapshot save; " +
	"(2) have the API server's and etcd's certificates issued for the new address; " +
	"(3) while there is a quorum, run etcdctl member update ID --peer-urls=https://NEW:2380; " +
	"(4) change the address in the manifests, the kubeconfigs and --node-ip, and restart the kubelet; " +
	"(5) change it in the load balancer, or in the ConfigMaps cluster-info, kube-proxy and kubeadm-config " +
	"and in each worker's kubelet.conf"

// moveAddress moves a single control plane to the address of --address. docs/address.md has the outline.
func (p *planner) moveAddress() error {
	from, _ := netip.ParseAddr(p.node.Flag(facts.APIServer, "advertise-address"))
	move := step.Move{From: from, To: netip.MustParseAddr(p.Request.Address)}
	if move.From == move.To {
		return nil
	}
	if err := p.canMove(move); err != nil {
		return err
	}
	if err := p.backUpEtcd(); err != nil {
		return err
	}
	if err := p.moveCertificates(move); err != nil {
		return err
	}
	if err := p.moveManifests(move); err != nil {
		return err
	}
	if err := p.moveKubeconfigs(move); err != nil {
		return err
	}
	if err := p.moveHosts(move); err != nil {
		return err
	}
	if err := p.moveNodeIP(move); err != nil {
		return err
	}
	if err := p.restartUnit(kubeletUnit); err != nil {
		return err
	}
	p.moveInCluster(move)
	return nil
}

func (p *planner) canMove(move step.Move) error {
	isLocal := slices.ContainsFunc(p.node.Network.Value.Addresses, func(a facts.Address) bool {
		return a.Prefix.Addr() == move.To
	})
	switch {
	case p.node.Role != facts.RoleControlPlane:
		return errors.New("--address moves a control plane. On a worker, use --server https://HOST:6443")
	case !move.From.IsValid():
		return errors.New("the API server's manifest has no --advertise-address to move")
	case !isLocal || move.To.IsLoopback():
		return fmt.Errorf("%s is not an address of this machine", move.To)
	case move.From.Is4() != move.To.Is4():
		return errors.New("a cluster cannot change its address family")
	case p.node.Manifest(facts.EtcdServer) == nil:
		return errors.New("this cluster's etcd is external. " + manualMove)
	case !p.node.Runtime.CRI.OK():
		return errors.New("the container runtime is not responding; fix that first")
	case slices.ContainsFunc(p.node.Manifests, func(m facts.Manifest) bool { return m.Shadowed }):
		return errors.New("a static pod is defined twice; first run: kdoctor fix manifest.duplicate")
	}
	members, err := p.countEtcdMembers()
	if err != nil {
		return err
	}
	if members > 1 {
		return fmt.Errorf("etcd has %d members, and moving one can cost the quorum. %s", members, manualMove)
	}
	return nil
}

// etcdDataDir is the parent of EtcdData, which describes the member directory.
func (p *planner) etcdDataDir() string { return filepath.Dir(p.node.Machine.EtcdData.Path) }

func (p *planner) countEtcdMembers() (int, error) {
	if members := p.node.Etcd.Members; members.OK() {
		return len(members.Value), nil
	}
	return step.StoredEtcdMembers(p.FS, p.etcdDataDir())
}

func (p *planner) backUpEtcd() error {
	dataDir, err := p.FS.Real(p.etcdDataDir())
	if err != nil {
		return err
	}
	needed := sizeOfTree(dataDir) + backupMarginBytes
	// The state directory is a real path, not one below the root.
	if disk, ok := rootfs.Disk("", p.StateDir); ok && disk.FreeBytes < needed {
		return fmt.Errorf("a copy of etcd's data needs %d MiB in %s, which has %d MiB free",
			needed>>20, p.StateDir, disk.FreeBytes>>20)
	}
	p.add(step.Preparing, &step.EtcdBackup{DataDir: p.etcdDataDir()})
	return nil
}

// sizeOfTree skips what it cannot read. That cannot be copied either, which the backup then reports.
func sizeOfTree(dir string) int64 {
	var size int64
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

func (p *planner) moveCertificates(move step.Move) error {
	paths := []string{
		p.node.FlagPath(facts.APIServer, "tls-cert-file"),
		p.node.FlagPath(facts.EtcdServer, "cert-file"),
		p.node.FlagPath(facts.EtcdServer, "peer-cert-file"),
	}
	// While the machine still has the old address, workers go on using it until they are moved.
	dropped := []string{move.To.String()}
	if !p.node.Network.Value.Has(move.From) {
		dropped = append(dropped, move.From.String())
	}
	for _, path := range paths {
		issuance, pair, err := p.issuanceOf(path)
		if err != nil {
			return fmt.Errorf("%w. %s", err, manualMove)
		}
		issuance.Names = append(without(pair.Certificate.Names, dropped), move.To.String())
		p.add(step.Editing, issuance)
	}
	return nil
}

func (p *planner) moveManifests(move step.Move) error {
	for _, component := range facts.ControlPlane() {
		if err := p.editManifest(component, move.InManifest); err != nil {
			return err
		}
		if err := p.restartPod(component); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) moveKubeconfigs(move step.Move) error {
	for _, k := range p.node.Kubeconfigs {
		if err := p.moveKubeconfig(move, k); err != nil {
			return err
		}
		server, err := url.Parse(k.Server.Value)
		if k.Client != facts.Admin || err != nil {
			continue
		}
		// admin.conf has the cluster's endpoint, which the workers use too.
		if moved := move.InValue(k.Server.Value); moved != k.Server.Value {
			p.followUp("Then, on each worker: sudo kdoctor fix --server %s", moved)
		} else {
			p.note("The endpoint %s stays. Make it lead to %s, in DNS or in each worker's /etc/hosts.", server.Host, move.To)
		}
	}
	return nil
}

func (p *planner) moveKubeconfig(move step.Move, k facts.Kubeconfig) error {
	if !k.OK() {
		return nil
	}
	if k.Client == facts.LoginUser {
		// The cluster works without this file, so a failure does not stop the move.
		err := p.editLoginKubeconfig(func(data []byte) ([]byte, error) { return p.moveOwnClusters(move, k.Path, data) })
		if err != nil {
			p.note("%s is left as it is: %v.", k.Path, err)
		}
		return nil
	}
	moved := move.InValue(k.Server.Value)
	if moved == k.Server.Value || k.Server.Name == masterFlag { // that flag moves with its manifest
		return nil
	}
	return p.pointAt(k.Path, k.Client, moved)
}

// moveOwnClusters leaves alone an entry for another cluster that had the same address.
func (p *planner) moveOwnClusters(move step.Move, path string, data []byte) ([]byte, error) {
	doc := conf.ParseYAML(data)
	var paths [][]string
	for _, k := range kubeconfig.LoadContexts(p.FS, kubeconfig.Source{Paths: []string{path}}) {
		if k.Trusts(p.node.ClusterCA) {
			paths = append(paths, child(step.KubeconfigEntry(doc, k.Context, "cluster"), "server"))
		}
	}
	return move.InYAML(data, paths...)
}

// moveHosts covers the node's own names, and the cluster's endpoint if that is a name.
func (p *planner) moveHosts(move step.Move) error {
	if !p.node.Resolver.Hosts.OK() {
		return nil
	}
	names := []string{p.node.Name, strings.ToLower(p.node.Machine.Hostname)}
	if admin := p.node.Kubeconfig(facts.Admin); admin != nil {
		server, err := url.Parse(admin.Server.Value)
		if err == nil && move.InValue(admin.Server.Value) == admin.Server.Value {
			names = append(names, server.Hostname())
		}
	}
	return p.files.Edit(hostsFile, func(data []byte) ([]byte, error) { return move.InHosts(data, names...), nil })
}

func (p *planner) moveNodeIP(move step.Move) error {
	flag, _ := p.node.Kubelet.Flags.Get("node-ip")
	if moved := move.InValue(flag.Value); moved != flag.Value {
		return p.setKubeletFlag(facts.Settings{flag}, "node-ip", moved)
	}
	if flag.Value == "" && p.node.Network.Value.Has(move.From) {
		p.note("The machine still has %s, and the kubelet may go on reporting it. "+
			"To change that, give it --node-ip=%s.", move.From, move.To)
	}
	return nil
}

// moveInCluster adds the steps that wait for etcd and the API server to come back.
func (p *planner) moveInCluster(move step.Move) {
	p.add(step.Patching, &step.EtcdPeer{Move: move})
	configMaps := []*step.ConfigMapEdit{
		{Namespace: "kube-public", Name: facts.ClusterInfo, Key: "kubeconfig", Move: &move},
		{Namespace: "kube-system", Name: facts.KubeProxyConfig, Key: "kubeconfig.conf", Move: &move},
		{Namespace: "kube-system", Name: facts.KubeadmConfigMap, Key: "ClusterConfiguration", Move: &move},
	}
	for _, edit := range configMaps {
		p.add(step.Patching, edit)
	}
	p.add(step.Recreating, &step.PodRecreation{App: "kube-proxy"})
	for _, plugin := range cni.All() {
		if _, app, found := strings.Cut(plugin.AgentLabel, "="); found && p.usesCNIPlugin(plugin.Name) {
			p.add(step.Recreating, &step.PodRecreation{App: app})
		}
	}
	p.add(step.Recreating, &step.PodRecreation{App: "kube-dns"})
}

func (p *planner) usesCNIPlugin(name string) bool {
	return slices.ContainsFunc(p.node.CNI.Configs, func(c facts.CNIConfig) bool { return slices.Contains(c.Plugins, name) })
}
