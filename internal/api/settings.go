package api

import (
	"context"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/task"
	"kdoctor/kube"
)

// settings reads the values that checks use from the ConfigMaps of kubeadm and its add-ons.
func (c *Client) settings(ctx context.Context, workloads func() facts.Fact[[]facts.Workload]) map[string]facts.Fact[facts.Settings] {
	all := map[string]facts.Fact[facts.Settings]{}
	var mutex sync.Mutex
	read := func(namespace, name string) (found bool) {
		var configMap corev1.ConfigMap
		err := c.Get(ctx, "/api/v1/namespaces/"+namespace+"/configmaps/"+name+fromCache, &configMap)
		fact := factOf(settingsOf("ConfigMap "+namespace+"/"+name, configMap.Data), err)
		mutex.Lock()
		defer mutex.Unlock()
		all[name] = fact
		return err == nil
	}
	var group task.Group
	group.Go(func() { read("kube-public", facts.ClusterInfo) })
	for _, name := range []string{facts.KubeadmConfigMap, facts.KubeProxyConfig, facts.CoreDNSConfig} {
		group.Go(func() { read("kube-system", name) })
	}
	// A kubelet may read flannel's, but lists no DaemonSets.
	namespaces := []string{"kube-flannel", "kube-system"}
	flannel := !workloads().OK()
	for _, workload := range workloads().Value {
		if facts.NetworkAddon(workload.Name) == "flannel" {
			flannel, namespaces = true, append(namespaces, workload.Namespace)
		}
	}
	for _, namespace := range namespaces {
		if !flannel || read(namespace, facts.FlannelConfig) {
			break
		}
	}
	group.Wait()
	return all
}

func settingsOf(source string, data map[string]string) facts.Settings {
	settings := kube.KubeadmSettings(source, []byte(data["ClusterConfiguration"]))
	settings = append(settings, kube.Settings(source, []byte(data["config.conf"]), "clusterCIDR", "mode")...)
	settings = append(settings, kube.Settings(source, []byte(data["net-conf.json"]), "Network", "IPv6Network", "Backend.Type", "Backend.Port")...)
	if config, err := kube.DecodeKubeconfig([]byte(data["kubeconfig"] + data["kubeconfig.conf"])); err == nil {
		for _, cluster := range config.Clusters {
			settings = append(settings, facts.Setting{Name: "server", Value: redact.Line(cluster.Server), Source: source})
		}
	}
	for _, line := range conf.Lines([]byte(data["Corefile"])) {
		if words := strings.Fields(strings.TrimSuffix(strings.TrimSpace(line), "{")); len(words) > 2 && words[0] == "forward" && words[1] == "." {
			settings = append(settings, facts.Setting{Name: "forward", Value: redact.Line(strings.Join(words[2:], " ")), Source: source})
		}
	}
	for i := range settings {
		settings[i].Line = 0
	}
	return settings
}
