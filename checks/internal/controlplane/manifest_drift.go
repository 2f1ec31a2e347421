package controlplane

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

// ManifestDrift finds manifests that kubeadm would not write as they are.
func ManifestDrift() check.Check {
	return check.Check{
		ID:        checkid.ManifestDrift,
		Title:     "The manifests agree with the ConfigMap kubeadm-config",
		Needs:     check.NeedsLive | check.NeedsControlPlane,
		Reads:     input.Cluster,
		PassNeeds: input.Manifests,
		Run:       checkDrift,
		Description: `kubeadm upgrade writes the manifests anew from kubeadm-config. It silently drops a flag or a volume that
			was added by hand, and brings back one that was removed. A manifest that was generated without --config lacks
			the cluster's own settings, such as its pod CIDR.`,
		Method: `The flags and volumes of each manifest are compared with those that kubeadm writes by itself, and with
			extraArgs and extraVolumes. A lost flag fails only if a Node shows the harm.`,
		ManualFix: `Record what is meant with kubectl -n kube-system edit configmap kubeadm-config, or correct the manifest.
			If the difference comes from kubeadm's --patches, pass those to every upgrade.`,
	}
}

func checkDrift(v *check.View) []finding.Finding {
	recorded := v.Cluster.Settings[facts.KubeadmConfigMap]
	switch {
	case !recorded.OK(): // api.reachable or init.phases says why
		return check.Single(check.Skip("", "There is no kubeadm-config to compare with"))
	case recorded.Value.Value("apiVersion") == "":
		return check.Single(check.Skip("", "This snapshot lacks the extraArgs of kubeadm-config"))
	case v.Minor() > release.NewestKnown:
		return check.Single(check.Skip("", "The flags that kubeadm 1.%d writes are not known", v.Minor()))
	}
	var findings []finding.Finding
	compared := 0
	for _, component := range facts.ControlPlane() {
		if manifest := v.Node.Manifest(component); manifest != nil {
			compared++
			findings = append(findings, driftOf(v, manifest, recorded.Value)...)
		}
	}
	if compared == 0 {
		return check.Single(check.Skip("", "No manifest of the control plane could be used"))
	}
	return check.OrDefault(findings, check.Pass("", "The flags and volumes in %s are those of kubeadm-config",
		check.CountOf(compared, "manifest")))
}

func driftOf(v *check.View, manifest *facts.Manifest, recorded facts.Settings) []finding.Finding {
	f := check.Warn(manifest.Component, "The next kubeadm upgrade would change the manifest of %s", check.DisplayName(manifest.Component)).
		Requires(capability.Manifest.Of(manifest.Component))
	f = withFlagDrift(f, manifest, recorded)
	f = withVolumeDrift(v, f, manifest, recorded)
	if len(f.Evidence) == 0 {
		return nil
	}
	f = f.Advise("If that is not what you want, record the difference under %s: kubectl -n kube-system edit configmap kubeadm-config",
		release.KubeadmSection(manifest.Component))

	allocates := manifest.Flags.IsTrue("allocate-node-cidrs")
	shouldAllocate := expectedFlags(manifest.Component, recorded)["allocate-node-cidrs"] == "true"
	if allocates || !shouldAllocate {
		return check.Single(f)
	}
	f.Summary = "The controller-manager has lost the cluster's pod CIDR, so a new node gets none"
	f = f.Advise("Add those flags to the manifest. Or move it out of its directory, and run: kdoctor fix manifest.missing")
	network := v.PodNetwork()
	suffers := func(node corev1.Node) bool {
		return node.Spec.PodCIDR == "" && (network.Plugin.NeedsPodCIDR || !network.Routed && !facts.NodeIsReady(&node))
	}
	if i := slices.IndexFunc(v.Cluster.Nodes.Value, suffers); i >= 0 {
		f.Status = finding.Fail
		f = f.Evidencef("Node/"+v.Cluster.Nodes.Value[i].Name, "has no podCIDR").Breaks(capability.PodCIDR)
	}
	return check.Single(f)
}

// expectedFlags returns the flags that kubeadm would write. The value is "" if it is not known.
func expectedFlags(component string, recorded facts.Settings) map[string]string {
	expected := release.KubeadmFlags(component)
	if pods := recorded.Value("networking.podSubnet"); component == facts.ControllerManager && pods != "" {
		expected["allocate-node-cidrs"], expected["cluster-cidr"] = "true", pods
	}
	if component == facts.APIServer || expected["cluster-cidr"] != "" {
		expected["service-cluster-ip-range"] = recorded.Value("networking.serviceSubnet")
	}
	if component == facts.ControllerManager && expected["cluster-cidr"] == "" {
		delete(expected, "allocate-node-cidrs")
		delete(expected, "cluster-cidr")
	}
	if recorded.Value("apiServer.extraArgs.authorization-config") != "" {
		delete(expected, "authorization-mode")
	}
	if component == facts.EtcdServer {
		expected["listen-metrics-urls"] = "http://127.0.0.1:2381"
	}
	for _, setting := range recorded {
		if name, found := strings.CutPrefix(setting.Name, release.KubeadmSection(component)+".extraArgs."); found {
			expected[name] = setting.Value
		}
	}
	return expected
}

func withFlagDrift(f finding.Finding, manifest *facts.Manifest, recorded facts.Settings) finding.Finding {
	expected := expectedFlags(manifest.Component, recorded)
	for _, flag := range manifest.Flags {
		if _, isWritten := expected[flag.Name]; !isWritten {
			f = f.SettingEvidencef(flag, "would drop --%s=%s", flag.Name, flag.Value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		value := expected[name]
		// A flag may be repeated.
		isThere := slices.ContainsFunc(manifest.Flags, func(flag facts.Setting) bool {
			asIPv4 := strings.Replace(flag.Value, "[::1]", "127.0.0.1", 1)
			return flag.Name == name && (value == "" || value == flag.Value || value == asIPv4)
		})
		flag, isSet := manifest.Flags.Get(name)
		switch {
		case isThere, value == "" && release.KubeadmMayOmit(name):
		case value == "":
			f = f.Evidencef(manifest.Path, "would bring back --%s", name)
		case isSet:
			f = f.SettingEvidencef(flag, "would change --%s=%s to %s", name, flag.Value, value)
		default:
			f = f.Evidencef(manifest.Path, "would bring back --%s=%s", name, value)
		}
	}
	return f
}

func withVolumeDrift(v *check.View, f finding.Finding, manifest *facts.Manifest, recorded facts.Settings) finding.Finding {
	written := append(release.CADirectories(),
		recorded.Value("certificatesDir"), recorded.Value("certificatesDir")+"/etcd",
		facts.KubernetesDir+"/scheduler.conf", facts.KubernetesDir+"/controller-manager.conf",
		"/usr/libexec/kubernetes/kubelet-plugins/volume/exec", manifest.Flags.Value("flex-volume-plugin-dir"))
	if manifest.Component == facts.EtcdServer {
		written = append(written, manifest.Flags.Value("data-dir"))
		if dir := recorded.Value("etcd.local.dataDir"); dir != "" && dir != facts.EtcdDataDir(&v.Node) {
			f = f.Evidencef(manifest.Path, "would move etcd from its data in %s to %s", facts.EtcdDataDir(&v.Node), dir)
		}
	}
	for _, setting := range recorded {
		if setting.Name != release.KubeadmSection(manifest.Component)+".extraVolumes" {
			continue
		}
		hostPath, mountPath, _ := strings.Cut(setting.Value, ":")
		written = append(written, mountPath)
		if !slices.ContainsFunc(manifest.Mounts, func(mount facts.Mount) bool { return mount.MountPath == mountPath }) {
			f = f.Evidencef(manifest.Path, "would bring back the volume %s, at %s", hostPath, mountPath)
		}
	}
	// kubeadm mounts the directories of an external etcd's files.
	for _, flag := range []string{"etcd-cafile", "etcd-certfile", "etcd-keyfile"} {
		written = append(written, filepath.Dir(manifest.Flags.Value(flag)))
	}
	for _, mount := range manifest.Mounts {
		if !slices.Contains(written, mount.MountPath) {
			f = f.SettingEvidencef(facts.Setting{Source: manifest.Path, Line: mount.Line}, "would drop the volume at %s", mount.MountPath)
		}
	}
	return f
}
