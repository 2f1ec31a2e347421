package kubeadm

import (
	"context"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

func (c *Config) recoverCluster(ctx context.Context) error {
	var whyNotRecorded error
	if c.cluster == nil {
		c.cluster, whyNotRecorded = c.store.recordedDocument(ctx, facts.KubeadmConfigMap, clusterKind, clusterKind)
	}
	if c.cluster == nil {
		c.cluster = newDocument(clusterKind)
		c.cluster.source = "this node's files (kubeadm-config: " + whyNotRecorded.Error() + ")"
	}
	c.recoverVersion()
	switch {
	case whyNotRecorded == nil:
		return nil
	case c.node.Role == facts.RoleWorker:
		c.miss(clusterKind, "a worker's files do not have it")
		return nil
	}
	c.recoverNetworking()
	c.recoverControlPlaneEndpoint()
	c.recoverEtcd()
	c.recoverCertificates()
	return c.recoverExtras(ctx)
}

// recoverVersion also replaces a label such as stable-1, for which kubeadm would ask the internet.
func (c *Config) recoverVersion() {
	const field = "kubernetesVersion"
	if isVersion(c.cluster.text(field)) {
		return
	}
	c.cluster.remove(field)
	for _, component := range []string{facts.APIServer, facts.ControllerManager, facts.Scheduler} {
		if pod := c.pods[component]; pod != nil {
			repository, _ := splitImage(pod.Spec.Containers[0].Image)
			c.cluster.fill("imageRepository", repository, "the image in "+pod.source)
			c.cluster.fill(field, versionOf(pod), "the image in "+pod.source)
		}
	}
	if c.cluster.text(field) == "" && c.node.Role == facts.RoleControlPlane {
		c.miss(field, "no manifest has it")
	}
	c.cluster.fill(field, c.version, "kubeadm's own")
}

func isVersion(text string) bool { return release.Minor(text) > 0 && !strings.Contains(text, "stable") }

// versionOf undoes what kubeadm does to a version to make it a tag.
func versionOf(pod *lastPod) string {
	_, tag := splitImage(pod.Spec.Containers[0].Image)
	tag, _, _ = strings.Cut(tag, "@")
	return strings.ReplaceAll(tag, "_", "+")
}

func (c *Config) recoverNetworking() {
	if c.node.Role == facts.RoleEtcd {
		return
	}
	fill := func(field, component, flag string) {
		value, source := c.flag(component, flag)
		c.cluster.fill(field, value, source)
	}
	fill("networking.serviceSubnet", facts.APIServer, "service-cluster-ip-range")
	fill("networking.serviceSubnet", facts.ControllerManager, "service-cluster-ip-range")
	fill("networking.podSubnet", facts.ControllerManager, "cluster-cidr")
	fill("clusterName", facts.ControllerManager, "cluster-name")
	if c.kubelet != nil {
		c.cluster.fill("networking.dnsDomain", c.kubelet.text("clusterDomain"), "clusterDomain in "+c.kubelet.source)
	}
	issuer, source := c.flag(facts.APIServer, "service-account-issuer")
	if domain, found := strings.CutPrefix(issuer, "https://kubernetes.default.svc."); found {
		c.cluster.fill("networking.dnsDomain", domain, source)
	}

	for _, field := range []string{"networking.serviceSubnet", "networking.dnsDomain"} {
		if c.cluster.text(field) == "" {
			c.miss(field, "no manifest has it")
		}
	}
	if c.pods[facts.ControllerManager] == nil {
		c.miss("networking.podSubnet", "only the manifest of the controller-manager has it")
	}
}

// serverIn returns the server in one of kubeadm's kubeconfigs, or "".
func (c *Config) serverIn(name string) string {
	return kubeconfig.Load(c.fs, kubeconfig.Source{Paths: []string{facts.KubernetesDir + "/" + name}}).Cluster.Server
}

func (c *Config) recoverControlPlaneEndpoint() {
	const field = "controlPlaneEndpoint"
	port, _ := c.init.get("localAPIEndpoint.bindPort").(int)
	local := net.JoinHostPort(c.init.text(advertiseAddress), strconv.Itoa(port))
	for _, name := range []string{"admin.conf", "super-admin.conf"} {
		server, err := url.Parse(c.serverIn(name))
		if err != nil || server.Host == "" {
			continue
		}
		// An endpoint that is the node's own address leaves no trace, and makes no difference to this node.
		if server.Host != local {
			c.cluster.set(field, server.Host, "the server in "+name)
		}
		return
	}
	if c.node.Role == facts.RoleControlPlane {
		c.miss(field, "only admin.conf has it")
	}
}

func (c *Config) recoverEtcd() {
	if pod := c.pods[facts.EtcdServer]; pod != nil {
		repository, tag := splitImage(pod.Spec.Containers[0].Image)
		if repository != c.cluster.text("imageRepository") {
			c.cluster.fill("etcd.local.imageRepository", repository, "the image in "+pod.source)
		}
		// Set even if it is the default, since kubeadm chooses etcd's flags by it. recoverExtras takes it out again.
		c.cluster.fill("etcd.local.imageTag", tag, "the image in "+pod.source)
		inside, source := c.flag(facts.EtcdServer, "data-dir")
		c.cluster.fill("etcd.local.dataDir", hostPathOf(pod.Pod, inside), source)
		return
	}
	servers, source := c.flag(facts.APIServer, "etcd-servers")
	if servers == "" || strings.Contains(servers, "//127.0.0.1:") || strings.Contains(servers, "//[::1]:") {
		c.miss("etcd", "neither its manifest nor its mirror pod is left")
		return
	}
	c.cluster.set("etcd.external.endpoints", asList(strings.Split(servers, ",")), source)
	for field, flag := range map[string]string{"caFile": "etcd-cafile", "certFile": "etcd-certfile", "keyFile": "etcd-keyfile"} {
		value, source := c.flag(facts.APIServer, flag)
		c.cluster.fill("etcd.external."+field, value, source)
	}
}

func asList(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}

// recoverExtras takes for extra whatever kubeadm does not generate from the fields that are known by now.
func (c *Config) recoverExtras(ctx context.Context) error {
	if path, source := c.flag(facts.APIServer, "service-account-key-file"); path != "" {
		c.cluster.set("certificatesDir", filepath.Dir(path), source)
	}
	if err := c.dropDefaultEtcdTag(ctx); err != nil {
		return err
	}
	for _, component := range facts.ControlPlane() {
		pod := c.pods[component]
		if pod == nil {
			if component != facts.EtcdServer && c.node.Role == facts.RoleControlPlane {
				c.miss(release.KubeadmSection(component)+".extraArgs", "neither its manifest nor its mirror pod is left")
			}
			continue
		}
		generated, _, err := c.generatePod(ctx, component)
		if err != nil {
			return err
		}
		c.setExtras(component, compare(pod.Pod, generated), pod.source)
	}
	return nil
}

// dropDefaultEtcdTag lets kubeadm upgrade move etcd along, unless somebody had pinned it.
func (c *Config) dropDefaultEtcdTag(ctx context.Context) error {
	const field = "etcd.local.imageTag"
	tag := c.cluster.text(field)
	if tag == "" {
		return nil
	}
	c.cluster.remove(field)
	generated, _, err := c.generatePod(ctx, facts.EtcdServer)
	if err != nil {
		return err
	}
	if _, byDefault := splitImage(generated.Spec.Containers[0].Image); byDefault != tag {
		c.cluster.set(field, tag, "")
	}
	return nil
}

func (c *Config) setExtras(component string, d difference, source string) {
	section := release.KubeadmSection(component)
	if len(d.flags) > 0 {
		c.cluster.set(section+".extraArgs", d.flags.pairs(), source)
	}
	var variables []any
	for _, variable := range slices.DeleteFunc(d.env, isProxyVariable) {
		if variable.ValueFrom == nil {
			variables = append(variables, pair(variable.Name, variable.Value))
		}
	}
	if len(variables) > 0 {
		c.cluster.set(section+".extraEnvs", variables, source)
	}
	var volumes []any
	for _, v := range d.volumes {
		entry := map[string]any{"name": v.Name, "hostPath": v.host.Path, "mountPath": v.MountPath, "readOnly": v.ReadOnly}
		if v.host.Type != nil && *v.host.Type != corev1.HostPathUnset {
			entry["pathType"] = string(*v.host.Type)
		}
		volumes = append(volumes, entry)
	}
	if len(volumes) > 0 && component != facts.EtcdServer { // which has no such field
		c.cluster.set(section+".extraVolumes", volumes, source)
	}
}
