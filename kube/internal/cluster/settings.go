package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/cni"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/task"
)

// settings reads the values that checks use from the ConfigMaps of kubeadm and its add-ons.
func (r *reader) settings(ctx context.Context) map[string]facts.Fact[facts.Settings] {
	all := map[string]facts.Fact[facts.Settings]{}
	var mutex sync.Mutex
	read := func(namespace, name string) (found bool) {
		var configMap corev1.ConfigMap
		err := r.client.GetCached(ctx, apiserver.ConfigMaps(namespace).Named(name), &configMap)
		settings := settingsOf("ConfigMap "+namespace+"/"+name, configMap.Data)
		mutex.Lock()
		defer mutex.Unlock()
		all[name] = apiserver.FactOf(settings, err)
		return err == nil
	}
	var group task.Group
	group.Go(func() { read(metav1.NamespacePublic, facts.ClusterInfo) })
	for _, name := range []string{facts.KubeadmConfigMap, facts.KubeProxyConfig, facts.CoreDNSConfig} {
		group.Go(func() { read(metav1.NamespaceSystem, name) })
	}
	for _, plugin := range cni.All() {
		for _, namespace := range r.namespacesOf(plugin) {
			if read(namespace, plugin.ConfigMap) {
				break
			}
		}
	}
	group.Wait()
	return all
}

// namespacesOf returns where a plugin's ConfigMap may be, or nothing if it has none or is not installed.
func (r *reader) namespacesOf(plugin cni.Plugin) []string {
	if plugin.ConfigMap == "" {
		return nil
	}
	workloads := r.workloads()
	var installedIn []string
	for _, workload := range workloads.Value {
		if facts.NetworkAddon(workload.Name) == plugin.Name {
			installedIn = append(installedIn, workload.Namespace)
		}
	}
	// A kubelet may read the ConfigMap of a pod on its node, but lists no DaemonSets.
	if !workloads.OK() && plugin.Name == cni.Flannel {
		return []string{"kube-flannel", metav1.NamespaceSystem}
	}
	return installedIn
}

func settingsOf(source string, data map[string]string) facts.Settings {
	settings := slices.Concat(
		conf.KubeadmSettings(source, []byte(data["ClusterConfiguration"])),
		conf.NamedSettings(source, []byte(data["config.conf"]), "clusterCIDR", "mode"),
		conf.NamedSettings(source, []byte(data["net-conf.json"]), "Network", "IPv6Network", "Backend.Type", "Backend.Port"),
		serversIn(source, data["kubeconfig"]+data["kubeconfig.conf"]), // cluster-info has the one, kube-proxy the other
		forwardsIn(source, data["Corefile"]),
	)
	for i := range settings {
		settings[i].Line = 0 // a line within one key is no line of the ConfigMap
	}
	return settings
}

func serversIn(source, text string) facts.Settings {
	config, err := kubeconfig.Decode([]byte(text))
	if err != nil {
		return nil
	}
	var settings facts.Settings
	for _, cluster := range config.Clusters {
		settings = append(settings, facts.Setting{Name: "server", Value: redact.Line(cluster.Server), Source: source})
	}
	return settings
}

// forwardsIn finds where CoreDNS sends the names that it does not know itself.
func forwardsIn(source, corefile string) facts.Settings {
	var settings facts.Settings
	for _, line := range conf.Lines([]byte(corefile)) {
		words := strings.Fields(strings.TrimSuffix(strings.TrimSpace(line), "{"))
		if len(words) > 2 && words[0] == "forward" && words[1] == "." {
			upstreams := redact.Line(strings.Join(words[2:], " "))
			settings = append(settings, facts.Setting{Name: "forward", Value: upstreams, Source: source})
		}
	}
	return settings
}
