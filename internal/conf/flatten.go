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
	return PublicKubeadmSettings(Flatten(source, data), "")
}

// NamedSettings returns the named values of a YAML or JSON document.
func NamedSettings(source string, data []byte, names ...string) facts.Settings {
	return slices.DeleteFunc(Flatten(source, data), func(s facts.Setting) bool { return !slices.Contains(names, s.Name) })
}

func PublicKubeadmSettings(all facts.Settings, kind string) facts.Settings {
	var kept facts.Settings
	for _, setting := range all {
		setting.Name = strings.TrimPrefix(setting.Name, "controlPlane.")
		if kind == "KubeletConfiguration" {
			setting.Name = "kubelet." + setting.Name
		}
		for _, prefix := range []string{
			"localAPIEndpoint.", "networking.", "controlPlaneEndpoint", "kubernetesVersion", "imageRepository",
			"nodeRegistration.name", "nodeRegistration.criSocket", "apiServer.certSANs", "etcd.local.dataDir", "etcd.external.endpoints",
			"kubelet.fail", "kubelet.cgroupDriver", "kubelet.resolvConf", "kubelet.protectKernelDefaults",
		} {
			if strings.HasPrefix(setting.Name, prefix) {
				kept = append(kept, setting)
			}
		}
	}
	return kept
}

// Flatten lists the values in a YAML document under dotted names. A list of scalars is one value,
// joined by commas.
func Flatten(source string, data []byte) facts.Settings {
	var tree map[string]any
	if _, outcome := Decode(source, data, &tree); !outcome.OK() {
		return nil
	}
	positions := ParseYAML(data)
	var settings facts.Settings
	const deepest, longest = 16, 512 // far beyond any setting; each name repeats the keys above it
	var walk func(path []string, value any)
	walk = func(path []string, value any) {
		if table, ok := value.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(table)) {
				if len(path) < deepest && len(key) <= longest {
					walk(append(slices.Clip(path), key), table[key])
				}
			}
		} else if value != nil {
			name := redact.Line(strings.Join(path, "."))
			_, text, _ := strings.Cut(redact.Line(name+"="+scalarText(value)), "=")
			settings = append(settings, facts.Setting{Name: name, Value: text, Source: source, Line: positions.Line(path...)})
		}
	}
	walk(nil, tree)
	return settings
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
