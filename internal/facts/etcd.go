package facts

import (
	"slices"
	"strings"
)

// Leaderless reports whether the local member says that its cluster has no leader.
func (e Etcd) Leaderless() bool {
	return slices.ContainsFunc(e.Alarms, func(alarm string) bool { return strings.Contains(alarm, "no leader") })
}

// Empty reports whether the store is known to lack the cluster's objects. Beside other members, the local one may
// merely be catching up.
func (e Etcd) Empty() bool {
	return e.Populated.OK() && !e.Populated.Value && len(e.Members.Value) == 1
}

// KeepsDataOnHost is false if etcd's --data-dir is in no hostPath volume. Without that flag the directory may be
// set in a file or a variable, and is taken to be in one.
func (m *Manifest) KeepsDataOnHost() bool {
	dir := m.Flags.Value("data-dir")
	if !strings.HasPrefix(dir, "/") {
		return true
	}
	path, mounted := HostPath(m.Mounts, dir)
	return mounted && path != ""
}

// Encryption is about an object that the API server cannot decrypt. It holds the names of keys, never a key.
type Encryption struct {
	// Object is the key in etcd that the API server's log names.
	Object string `json:"object,omitzero"`
	// Key is what the object is encrypted with.
	Key Fact[EncryptionKey] `json:"key,omitzero"`
	// Configs has the file that the API server is given, and those like it below /etc/kubernetes.
	Configs []EncryptionConfig `json:"configs,omitzero"`
}

// EncryptionKey names a key, such as key1 of the provider aescbc.
type EncryptionKey struct {
	Provider string `json:"provider,omitzero"`
	Name     string `json:"name,omitzero"`
	Line     int    `json:"line,omitzero"`
}

// EncryptionConfig is a file of the kind EncryptionConfiguration.
type EncryptionConfig struct {
	File
	Keys []EncryptionKey `json:"keys,omitzero"`
}

// DecryptionFailure returns the latest line in which an API server's container fails to decrypt what etcd holds.
// Source: the transformers in pkg/storage/value of kubernetes/apiserver.
func DecryptionFailure(container *Container) LogLine {
	if container == nil {
		return LogLine{}
	}
	log := container.Log
	if !container.Running && container.LastExit != nil {
		log = container.LastExit.Log
	}
	signs := []string{
		"unable to transform key", "not transformable", "tried to read encrypted data", "no matching prefix found",
	}
	for _, line := range slices.Backward(log.Lines) {
		if slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(line.Text, sign) }) {
			return line
		}
	}
	return LogLine{}
}
