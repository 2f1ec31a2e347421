package kubeconfig

import (
	"cmp"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// Decode reads a kubeconfig as client-go does, unless that would cost too much.
func Decode(data []byte) (*clientapi.Config, error) {
	if err := conf.YAMLLimit(data); err != nil {
		return nil, err
	}
	return clientcmd.Load(data)
}

// merged is several kubeconfigs as one. client-go's own loader would block on a FIFO, ignore --root,
// and keep no line numbers.
type merged struct {
	*clientapi.Config
	files     map[string]facts.File
	first     facts.File // or the one that is broken
	empty     bool
	positions conf.YAML // in the first; parsed once, since it may have hundreds of contexts
}

func merge(fs rootfs.FS, paths []string) merged {
	all := merged{Config: clientapi.NewConfig(), files: map[string]facts.File{}}
	for _, path := range paths {
		data, file := fs.Read(path)
		config, err := Decode(data)
		if err != nil {
			file.Outcome = decodeFailure(path, data, err)
			return merged{Config: all.Config, first: file}
		}
		if !all.first.Exists() {
			all.first = file
			all.empty = strings.TrimSpace(string(data)) == ""
			all.positions = conf.ParseYAML(data)
		}
		if _, again := all.files[path]; !again {
			all.files[path] = file
			all.add(path, config)
		}
	}
	return all
}

// decodeFailure prefers the YAML parser's error, which has a line, to client-go's.
func decodeFailure(path string, data []byte, err error) facts.Outcome {
	if _, outcome := conf.Decode(path, data, new(map[string]any)); !outcome.OK() {
		return outcome
	}
	return conf.Invalid(err)
}

// add merges as kubectl does: the first file to define a name wins.
func (m merged) add(path string, config *clientapi.Config) {
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
		// As in client-go, a relative command is beside the kubeconfig, never in the working directory.
		if user.Exec != nil && strings.Contains(user.Exec.Command, "/") {
			user.Exec.Command = rootfs.Absolute(filepath.Dir(path), user.Exec.Command)
		}
	}
	m.CurrentContext = cmp.Or(m.CurrentContext, config.CurrentContext)
	addMissing(m.Clusters, config.Clusters)
	addMissing(m.AuthInfos, config.AuthInfos)
	addMissing(m.Contexts, config.Contexts)
}

func addMissing[V any](into, from map[string]V) {
	for name, value := range from {
		if _, ok := into[name]; !ok {
			into[name] = value
		}
	}
}
