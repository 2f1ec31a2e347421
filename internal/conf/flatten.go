package conf

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// KubeadmSettings returns the settings of a ClusterConfiguration that checks use.
func KubeadmSettings(source string, data []byte) facts.Settings {
	all := Flatten(source, data)
	recorded := slices.DeleteFunc(slices.Clone(all), func(s facts.Setting) bool {
		return !slices.Contains([]string{"apiVersion", "certificatesDir", "dns.disabled", "proxy.disabled"}, s.Name)
	})
	return slices.Concat(PublicKubeadmSettings(all, ""), recorded, kubeadmExtras(source, data))
}

// NamedSettings returns the named values of a YAML or JSON document.
func NamedSettings(source string, data []byte, names ...string) facts.Settings {
	return slices.DeleteFunc(Flatten(source, data), func(s facts.Setting) bool {
		return !slices.Contains(names, s.Name)
	})
}

// PublicKubeadmSettings keeps the settings of a kubeadm document that checks use. It is an allow
// list, because the same documents can contain tokens and keys.
func PublicKubeadmSettings(all facts.Settings, kind string) facts.Settings {
	prefixes := []string{
		"localAPIEndpoint.", "networking.", "controlPlaneEndpoint", "kubernetesVersion", "imageRepository",
		"nodeRegistration.name", "nodeRegistration.criSocket", "nodeRegistration.ignorePreflightErrors",
		"apiServer.certSANs",
		"etcd.local.dataDir", "etcd.external.endpoints",
		"kubelet.fail", "kubelet.cgroupDriver", "kubelet.resolvConf", "kubelet.protectKernelDefaults",
		"kubelet.memorySwap.",
	}
	var kept facts.Settings
	for _, setting := range all {
		// A JoinConfiguration has localAPIEndpoint below controlPlane.
		setting.Name = strings.TrimPrefix(setting.Name, "controlPlane.")
		if kind == "KubeletConfiguration" {
			setting.Name = "kubelet." + setting.Name
		}
		for _, prefix := range prefixes {
			if strings.HasPrefix(setting.Name, prefix) {
				kept = append(kept, setting)
			}
		}
	}
	return kept
}

// Flatten lists the values in a YAML document under dotted names. A list of scalars is one value,
// joined by commas. Values that are not known to be harmless are masked.
func Flatten(source string, data []byte) facts.Settings {
	var tree map[string]any
	if _, outcome := Decode(source, data, &tree); !outcome.OK() {
		return nil
	}
	positions := ParseYAML(data)
	var settings facts.Settings
	walkLeaves(nil, tree, func(path []string, value any) {
		if value == nil {
			return
		}
		name := redact.Line(strings.Join(path, "."))
		text := redact.Value(name, scalarText(value))
		line := positions.Line(path...)
		settings = append(settings, facts.Setting{Name: name, Value: text, Source: source, Line: line})
	})
	return settings
}

// NullKeys lists the dotted names that a YAML document sets to null.
func NullKeys(data []byte) []string {
	var tree map[string]any
	if _, outcome := Decode("", data, &tree); !outcome.OK() {
		return nil
	}
	var names []string
	walkLeaves(nil, tree, func(path []string, value any) {
		if value == nil {
			names = append(names, strings.Join(path, "."))
		}
	})
	return names
}

// walkLeaves visits each value that is not a mapping, sorted by path.
func walkLeaves(path []string, value any, visit func(path []string, value any)) {
	// Each name repeats the keys above it, so both are bounded, far beyond any real setting.
	const maxDepth, maxKeyLength = 16, 512
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		visit(path, value)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		if len(path) < maxDepth && len(key) <= maxKeyLength {
			walkLeaves(append(slices.Clip(path), key), mapping[key], visit)
		}
	}
}

func scalarText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = scalarText(item)
		}
		return strings.Join(items, ",")
	}
	text, _ := json.Marshal(value)
	return string(text)
}
