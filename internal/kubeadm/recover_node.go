package kubeadm

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
)

// FlagsVariable is the one variable in the kubelet's flags file.
const FlagsVariable = "KUBELET_KUBEADM_ARGS"

const (
	nodeName         = "nodeRegistration.name"
	advertiseAddress = "localAPIEndpoint.advertiseAddress"
	fromHostName     = "the kubelet's --hostname-override, or the host name"
	extraKubeletArgs = "nodeRegistration.kubeletExtraArgs"
	criSocket        = "nodeRegistration.criSocket"
	resolvedFile     = "/run/systemd/resolve/resolv.conf"
)

// recoverEndpoint finds where this node's API server listens.
func (c *Config) recoverEndpoint() {
	const address, port = advertiseAddress, "localAPIEndpoint.bindPort"
	fill := func(host, portText, source string) {
		if _, err := netip.ParseAddr(host); err != nil || c.init.text(address) != "" {
			return
		}
		c.init.set(address, host, source)
		if number, err := strconv.Atoi(portText); err == nil && c.init.get(port) == nil {
			c.init.set(port, number, "")
		}
	}
	host, source := c.flag(facts.APIServer, "advertise-address")
	portText, _ := c.flag(facts.APIServer, "secure-port")
	fill(host, portText, source)
	// kubeadm points these two at their own node's API server.
	for _, name := range []string{"scheduler.conf", "controller-manager.conf"} {
		if server, err := url.Parse(c.serverIn(name)); err == nil {
			fill(server.Hostname(), server.Port(), "the server in "+name)
		}
	}
	if c.node.Role == facts.RoleEtcd {
		peerURL, source := c.flag(facts.EtcdServer, "initial-advertise-peer-urls")
		if peer, err := url.Parse(peerURL); err == nil {
			fill(peer.Hostname(), "", source)
		}
	}
	if c.init.text(address) == "" && c.node.Role != facts.RoleWorker {
		c.miss(address, "no manifest or kubeconfig has it")
	}
}

// recoverRegistration finds the node's name, its runtime and the kubelet's flags.
func (c *Config) recoverRegistration(ctx context.Context) {
	if k := c.node.Kubeconfig(facts.KubeletName); k != nil && k.ClientCert != nil {
		if name, isNode := strings.CutPrefix(k.ClientCert.Certificate.CommonName, "system:node:"); isNode {
			c.init.fill(nodeName, name, "the kubelet's certificate")
		}
	}
	c.init.fill(nodeName, c.node.Name, fromHostName)
	var node corev1.Node
	if c.node.InCluster() {
		_, _ = c.store.get(ctx, apiserver.Nodes().Named(c.init.text(nodeName)), &node) // it only adds to the files
	}
	c.recoverSocket(&node)
	if c.node.Role == facts.RoleEtcd {
		return
	}

	text, source, found := c.kubeletFlags()
	extra := parseFlags(conf.Words(text))
	if !found {
		c.miss(extraKubeletArgs, "%s is gone, and no kubelet runs that has read it", facts.KubeletFlagsFile)
		if address := node.Annotations["alpha.kubernetes.io/provided-node-ip"]; address != "" {
			extra, source = flags{"node-ip": {address}}, "the Node; there may have been more"
		}
	}
	for _, own := range []string{"container-runtime", "container-runtime-endpoint", "hostname-override", "pod-infra-container-image"} {
		delete(extra, own)
	}
	if len(extra) > 0 {
		c.init.set(extraKubeletArgs, extra.pairs(), source)
	}
}

// recoverSocket prefers what kubeadm has recorded: without its files, the kubelet falls back on containerd's socket.
func (c *Config) recoverSocket(node *corev1.Node) {
	for _, path := range []string{facts.KubeletInstanceFile, facts.KubeletConfigFile} {
		data, _ := c.fs.Read(path)
		c.init.fill(criSocket, conf.ParseYAML(data).Scalar("containerRuntimeEndpoint"), path)
	}
	text, source, _ := c.kubeletFlags()
	c.init.fill(criSocket, parseFlags(conf.Words(text)).last("container-runtime-endpoint"), source)
	c.init.fill(criSocket, node.Annotations["kubeadm.alpha.kubernetes.io/cri-socket"], "the Node")
	if runtime := c.node.Runtime; runtime.CRI.OK() {
		c.init.fill(criSocket, "unix://"+runtime.Socket, "the runtime that answers")
	}
	if c.init.text(criSocket) == "" {
		c.miss(criSocket, "nothing has recorded it, and no runtime answers")
	}
}

func (f flags) pairs() []any {
	var pairs []any
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for _, value := range f[name] {
			pairs = append(pairs, pair(name, value))
		}
	}
	return pairs
}

// kubeletFlags returns the flags that kubeadm gave the kubelet. A running kubelet has them in its environment.
func (c *Config) kubeletFlags() (text, source string, found bool) {
	data, _ := c.fs.Read(facts.KubeletFlagsFile)
	if setting, found := conf.EnvSettings("", data).Get(FlagsVariable); found {
		return setting.Value, facts.KubeletFlagsFile, true
	}
	variables, _ := proc.Environment(c.fs, c.node.Kubelet.Unit.Value.PID)
	setting, found := variables.Get(FlagsVariable)
	return setting.Value, "the environment of the running kubelet", found
}

// KubeletHasItsFlags is false if the flags file is gone, and the kubelet was started since.
func (c *Config) KubeletHasItsFlags() bool {
	_, _, found := c.kubeletFlags()
	return found
}

// FlagNames lists the flags in such a file.
func FlagNames(file []byte) []string {
	words := conf.Words(conf.EnvSettings("", file).Value(FlagsVariable))
	return slices.Sorted(maps.Keys(parseFlags(words)))
}

func (c *Config) recoverKubelet(ctx context.Context) {
	if c.kubelet != nil || c.node.Role == facts.RoleEtcd {
		return
	}
	var err error
	c.kubelet, err = c.store.recordedDocument(ctx, "kubelet-config", "kubelet", kubeletKind)
	if err == nil {
		return
	}
	data, _ := c.fs.Read(facts.KubeletConfigFile)
	if local, err := documentOfKind(facts.KubeletConfigFile, data, kubeletKind); err == nil {
		// kubeadm adds these for each node by itself.
		local.remove("containerRuntimeEndpoint")
		if local.text("resolvConf") == resolvedFile {
			local.remove("resolvConf")
		}
		c.kubelet = local
		return
	}
	if !c.given.isWhole {
		c.miss(kubeletKind, "%s is gone, and of the ConfigMap kubelet-config: %v", facts.KubeletConfigFile, err)
	}
}

func (c *Config) recoverProxy(ctx context.Context) {
	if c.proxy != nil || c.node.Role != facts.RoleControlPlane {
		return
	}
	var err error
	c.proxy, err = c.store.recordedDocument(ctx, facts.KubeProxyConfig, "config.conf", proxyKind)
	if err == nil {
		return
	}
	if data := c.mountedKey("kube-proxy", facts.KubeProxyConfig, "config.conf"); data != nil {
		c.proxy, _ = documentOfKind("the copy that kube-proxy's pod has mounted", data, proxyKind)
	}
	switch {
	case c.proxy != nil || c.given.isWhole:
	case errors.Is(err, errAbsent):
		c.miss(proxyKind, "there is no ConfigMap kube-proxy")
	default:
		c.miss(proxyKind, "%v", err)
	}
}

// mountedKey returns a key of a ConfigMap from the volume of a pod in kube-system, which outlives the ConfigMap. It may be nil.
func (c *Config) mountedKey(container, volume, key string) []byte {
	for _, dir := range c.fs.Glob("/var/lib/kubelet/pods/*") {
		namespaces := c.fs.Glob(dir + "/volumes/kubernetes.io~projected/*/namespace")
		if len(namespaces) == 0 || c.fs.Text(namespaces[0]) != metav1.NamespaceSystem || !c.fs.Stat(dir+"/containers/"+container).OK() {
			continue
		}
		if data, file := c.fs.Read(dir + "/volumes/kubernetes.io~configmap/" + volume + "/" + key); file.OK() {
			return data
		}
	}
	return nil
}
