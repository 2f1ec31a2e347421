package containerd

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// Difference is a setting that a restart of containerd would change, or might.
type Difference struct {
	Key      string // as in the files, below the CRI plugin's table
	Reported bool   // otherwise the running value is not known, and the next one is not the default

	otherHandler bool // it is of a runtime handler that is not the default one
}

// Is reports whether the difference is in one of the settings of facts.RuntimeConfig.
func (d Difference) Is(setting string) bool {
	name := d.Key[strings.LastIndexByte(d.Key, '.')+1:]
	otherNames := map[string]string{facts.SandboxImage: "sandbox", facts.CNIBinDirs: "bin_dir"}
	return !d.otherHandler && (strings.EqualFold(name, setting) || name == otherNames[setting])
}

// leaf is a value that is no table. Empty values are all "", since TOML and JSON write them differently.
type leaf struct{ key, value string }

// Compare takes the "config" of CRI's verbose status, the daemon's flags, and the output of
// containerd config dump and of containerd config default.
func Compare(status string, flags facts.Settings, next, defaults conf.TOML) []Difference {
	running := runningLeaves(status)
	nextLeaves := fileLeaves(next)
	defaultLeaves := fileLeaves(defaults)
	for flag, id := range map[string]string{"root": "root", "state": "state", "address": "grpc.address", "a": "grpc.address"} {
		if _, overrides := flags.Get(flag); overrides {
			delete(nextLeaves, id)
		}
	}

	var differences []Difference
	for _, id := range slices.Sorted(maps.Keys(nextLeaves)) {
		setting := nextLeaves[id]
		current, reported := running[id]
		switch {
		case setting.value == "" && isFilledInAtStart(id):
		case reported && current.value != setting.value:
			differences = append(differences, Difference{Key: setting.key, Reported: true})
		case !reported && setting.value != defaultLeaves[id].value:
			differences = append(differences, Difference{Key: setting.key, Reported: isInMap(id)})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(running)) {
		if _, stays := nextLeaves[id]; !stays && isInMap(id) && running[id].value != "" && !isFilledInAtStart(id) {
			differences = append(differences, Difference{Key: running[id].key, Reported: true})
		}
	}
	const handlers = "containerd.runtimes."
	defaultHandler := handlers + nextLeaves["containerd.defaultruntimename"].value + "."
	for i, difference := range differences {
		differences[i].otherHandler = strings.HasPrefix(difference.Key, handlers) && !strings.HasPrefix(difference.Key, defaultHandler)
	}
	return differences
}

// isInMap reports whether a setting is in a table whose keys the user chooses, and so may be on one side only.
func isInMap(id string) bool {
	return strings.HasPrefix(id, "containerd.runtimes.") || strings.HasPrefix(id, "registry.") && strings.Count(id, ".") > 1
}

func isFilledInAtStart(id string) bool {
	return slices.Contains([]string{"sandboxmode", "sandboxer", "iotype", "bindir", "bindirs"}, id[strings.LastIndexByte(id, '.')+1:])
}

func runningLeaves(status string) map[string]leaf {
	var config map[string]any
	decoder := json.NewDecoder(strings.NewReader(status))
	decoder.UseNumber()
	_ = decoder.Decode(&config) // then nothing is reported
	if state, ok := config["stateDir"].(string); ok {
		config["state"] = path.Dir(state)
		config["root"] = config["containerdRootDir"]
		config["grpc"] = map[string]any{"address": config["containerdEndpoint"]}
	}
	leaves := map[string]leaf{}
	addLeaves(leaves, "", config)
	return leaves
}

// fileLeaves lifts the CRI plugin's settings to the top, where its status has them.
func fileLeaves(doc conf.TOML) map[string]leaf {
	tree := maps.Clone(doc.Tree)
	delete(tree, "version")
	delete(tree, "imports") // a dump has their content
	plugins, _ := tree["plugins"].(map[string]any)
	plugins = maps.Clone(plugins)
	leaves := map[string]leaf{}
	for _, version := range []int{2, 3} {
		name, _ := criPlugins(version) // containerd 2 reports nothing of its plugin for images
		table, _ := plugins[name].(map[string]any)
		addLeaves(leaves, "", table)
		delete(plugins, name)
	}
	tree["plugins"] = plugins
	addLeaves(leaves, "", tree)
	return leaves
}

func addLeaves(leaves map[string]leaf, prefix string, table map[string]any) {
	for name, value := range table {
		key := prefix + name
		if child, isTable := value.(map[string]any); isTable {
			addLeaves(leaves, key+".", child)
			continue
		}
		text := fmt.Sprint(value)
		if slices.Contains([]string{"<nil>", "[]", "0", "false"}, text) {
			text = ""
		}
		if strings.HasPrefix(text, "/") {
			text = path.Clean(text)
		}
		leaves[inStatus(normalize(key))] = leaf{key: key, value: text}
	}
}

// normalize makes sandbox_image and sandboxImage one name.
func normalize(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// inStatus covers the few keys that the status spells in other words than the files.
func inStatus(id string) string {
	for inFile, reported := range map[string]string{".endpoints": ".endpoint", "maxcontainerlogsize": "maxcontainerloglinesize"} {
		if rest, ok := strings.CutSuffix(id, inFile); ok {
			return rest + reported
		}
	}
	return id
}
