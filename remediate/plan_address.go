package remediate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

const byHand = "Nothing was changed. By hand, one control plane at a time: " +
	"(1) save etcd with etcdctl snapshot save; (2) have the API server's and etcd's certificates issued for the new address; " +
	"(3) while there is a quorum, run etcdctl member update ID --peer-urls=https://NEW:2380; " +
	"(4) change the address in the manifests, the kubeconfigs and --node-ip, and restart the kubelet; " +
	"(5) change it in the load balancer, or in the ConfigMaps cluster-info, kube-proxy and kubeadm-config and in each worker's kubelet.conf"

func (p *planner) moveAddress() error {
	v := move{To: netip.MustParseAddr(p.request.Address)}
	v.From, _ = netip.ParseAddr(p.node.Flag(facts.APIServer, "advertise-address"))
	dataDir := filepath.Dir(p.node.Machine.EtcdData.Path)
	if v.From == v.To {
		return nil
	} else if err := p.mayMove(v, dataDir); err != nil {
		return err
	}
	p.add(preparing, &etcdBackup{DataDir: dataDir})
	for _, use := range [][2]string{{facts.APIServer, "tls-cert-file"}, {facts.EtcdServer, "cert-file"}, {facts.EtcdServer, "peer-cert-file"}} {
		step, pair, err := p.issuanceOf(p.node.FlagPath(use[0], use[1]))
		if err != nil {
			return fmt.Errorf("%w. %s", err, byHand)
		}
		// While the machine still has the old address, workers go on using it until they are moved.
		step.Address, step.Names = v.To.String(), slices.DeleteFunc(slices.Clone(pair.Certificate.Names), func(name string) bool {
			return name == v.To.String() || name == v.From.String() && !p.node.Network.Value.Has(v.From)
		})
		step.Names = append(step.Names, v.To.String())
		p.add(editing, step)
	}
	for _, component := range facts.ControlPlane() {
		if err := cmp.Or(p.editManifest(component, v.inManifest), p.restartPod(component)); err != nil {
			return err
		}
	}
	if err := cmp.Or(p.moveKubeconfigs(v), p.moveNodeIP(v), p.restartUnit("kubelet.service")); err != nil {
		return err
	}
	p.add(patching, &etcdPeer{v})
	p.add(patching, &configMapEdit{Namespace: "kube-public", Name: facts.ClusterInfo, Key: "kubeconfig", Move: &v})
	p.add(patching, &configMapEdit{Namespace: "kube-system", Name: facts.KubeProxyConfig, Key: "kubeconfig.conf", Move: &v})
	p.add(patching, &configMapEdit{Namespace: "kube-system", Name: facts.KubeadmConfigMap, Key: "ClusterConfiguration", Move: &v})
	for _, app := range []string{"kube-proxy", "flannel", "calico-node", "kube-dns"} {
		if app == "kube-proxy" || app == "kube-dns" || slices.ContainsFunc(p.node.CNI.Configs, func(c facts.CNIConfig) bool { return slices.Contains(c.Plugins, strings.TrimSuffix(app, "-node")) }) {
			p.add(recreating, &podRecreation{App: app})
		}
	}
	return nil
}

func (p *planner) mayMove(v move, dataDir string) error {
	switch {
	case p.node.Role != facts.RoleControlPlane:
		return errors.New("--address moves a control plane. On a worker, use --server https://HOST:6443")
	case !v.From.IsValid():
		return errors.New("the API server's manifest has no --advertise-address to move")
	case !slices.ContainsFunc(p.node.Network.Value.Addresses, func(a facts.Address) bool { return a.Prefix.Addr() == v.To && !v.To.IsLoopback() }):
		return fmt.Errorf("%s is not an address of this machine", v.To)
	case v.From.Is4() != v.To.Is4():
		return errors.New("a cluster cannot change its address family")
	case p.node.Manifest(facts.EtcdServer) == nil:
		return errors.New("this cluster's etcd is external. " + byHand)
	case !p.node.Runtime.CRI.OK():
		return errors.New("the runtime does not answer; mend that first")
	case slices.ContainsFunc(p.node.Manifests, func(m facts.Manifest) bool { return m.Shadowed }):
		return errors.New("a static pod is defined twice; run kdoctor fix manifest.duplicate first")
	}
	members := len(p.node.Etcd.Members.Value)
	if !p.node.Etcd.Members.OK() {
		var err error
		if members, err = storedMembers(dataDir); err != nil {
			return err
		}
	}
	if members > 1 {
		return fmt.Errorf("etcd has %d members, and moving one can cost the quorum. %s", members, byHand)
	}
	const margin = 64 << 20
	needed := int64(margin)
	_ = filepath.WalkDir(dataDir, func(_ string, entry fs.DirEntry, err error) error { // what cannot be measured cannot be copied either, which is noticed then
		if err == nil {
			if info, err := entry.Info(); err == nil {
				needed += info.Size()
			}
		}
		return nil
	})
	if disk, ok := rootfs.Disk(p.options.FS(), "", StateDir()); ok && disk.FreeBytes < needed {
		return fmt.Errorf("a copy of etcd's data needs %d MiB in %s, which has %d MiB free", needed>>20, StateDir(), disk.FreeBytes>>20)
	}
	return nil
}

func (p *planner) moveKubeconfigs(v move) error {
	names := []string{p.node.Name, strings.ToLower(p.node.Machine.Hostname)}
	for _, k := range p.node.Kubeconfigs {
		var err error
		switch {
		case !k.OK():
		case k.Client == facts.LoginUser:
			if loginErr := p.editLoginKubeconfig(func(data []byte) ([]byte, error) { return p.moveOwnClusters(v, k.Path, data) }); loginErr != nil {
				p.note("%s is left as it is: %v.", k.Path, loginErr)
			}
		case v.inValue(k.Server.Value) != k.Server.Value && k.Server.Name != "master":
			err = cmp.Or(p.edit(k.Path, func(data []byte) ([]byte, error) { return withServer(data, v.inValue(k.Server.Value)) }), p.restartUser(k.Client))
		}
		if server, parseErr := url.Parse(k.Server.Value); err != nil {
			return err
		} else if k.Client == facts.Admin && parseErr == nil && v.inValue(k.Server.Value) != k.Server.Value {
			p.note("Then, on each worker: sudo kdoctor fix --server %s", v.inValue(k.Server.Value))
		} else if k.Client == facts.Admin && parseErr == nil {
			names = append(names, server.Hostname())
			p.note("The endpoint %s stays. Make it lead to %s, in DNS or in each worker's /etc/hosts.", server.Host, v.To)
		}
	}
	if !p.node.Resolver.Hosts.OK() {
		return nil
	}
	return p.edit("/etc/hosts", func(data []byte) ([]byte, error) { return v.inHosts(data, names...), nil })
}

// moveOwnClusters leaves alone an entry for another cluster that had the same address.
func (p *planner) moveOwnClusters(v move, path string, data []byte) ([]byte, error) {
	doc := conf.ParseYAML(data)
	var paths [][]string
	for _, k := range kubeconfig.LoadContexts(p.options.FS(), kubeconfig.Source{Paths: []string{path}}) {
		if k.Trusts(p.node.ClusterCA) {
			paths = append(paths, append(entryOf(doc, k.Context, "cluster"), "server"))
		}
	}
	return v.inYAML(data, paths...)
}

func (p *planner) moveNodeIP(v move) error {
	flag, _ := p.node.Kubelet.Flags.Get("node-ip")
	if moved := v.inValue(flag.Value); moved != flag.Value {
		return p.setKubeletFlag(facts.Settings{flag}, "node-ip", moved)
	}
	if flag.Value == "" && p.node.Network.Value.Has(v.From) {
		p.note("The machine still has %s, and the kubelet may go on reporting it. To change that, give it --node-ip=%s.", v.From, v.To)
	}
	return nil
}
