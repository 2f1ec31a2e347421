package kubeadm

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/conf"
)

// The kinds of document in a kubeadm configuration.
const (
	initKind    = "InitConfiguration"
	joinKind    = "JoinConfiguration"
	clusterKind = "ClusterConfiguration"
	kubeletKind = "KubeletConfiguration"
	proxyKind   = "KubeProxyConfiguration"
)

// document is untyped, so that the fields of a newer kubeadm pass through. Its extraArgs are lists, as in v1beta4.
type document struct {
	fields  map[string]any
	source  string            // of the whole
	sources map[string]string // of single fields, by their dotted names
}

func newDocument(kind string) *document {
	return &document{fields: map[string]any{"kind": kind}, sources: map[string]string{}}
}

// parseDocuments returns the documents of a file by their kinds.
func parseDocuments(source string, data []byte) (map[string]*document, error) {
	if err := conf.YAMLLimit(data); err != nil {
		return nil, err
	}
	documents := map[string]*document{}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		// The first step reads YAML as Kubernetes does, and the second keeps integers from becoming floats.
		asJSON, err := yaml.YAMLToJSON(text)
		if err != nil {
			return nil, errors.New("it is not valid YAML")
		}
		d := newDocument("")
		d.source = source
		if yamlv3.Unmarshal(asJSON, &d.fields) != nil {
			return nil, errors.New("one of its documents is no mapping")
		}
		d.listArguments()
		documents[d.text("kind")] = d
	}
}

func (d *document) get(name string) any {
	var value any = d.fields
	for key := range strings.SplitSeq(name, ".") {
		parent, _ := value.(map[string]any)
		value = parent[key]
	}
	return value
}

func (d *document) text(name string) string {
	text, _ := d.get(name).(string)
	return text
}

func (d *document) list(name string) []any {
	list, _ := d.get(name).([]any)
	return list
}

// set creates the mappings on the way.
func (d *document) set(name string, value any, source string) {
	keys := strings.Split(name, ".")
	parent := d.fields
	for _, key := range keys[:len(keys)-1] {
		child, isMapping := parent[key].(map[string]any)
		if !isMapping {
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	parent[keys[len(keys)-1]] = value
	if source != "" {
		d.sources[name] = source
	}
}

// fill sets a field that has no value yet, unless the new one is empty too.
func (d *document) fill(name, value, source string) {
	if value != "" && d.text(name) == "" {
		d.set(name, value, source)
	}
}

func (d *document) remove(name string) {
	parent := d.fields
	if i := strings.LastIndexByte(name, '.'); i >= 0 {
		parent, _ = d.get(name[:i]).(map[string]any)
		name = name[i+1:]
	}
	delete(parent, name)
}

func (d *document) clone() *document {
	return &document{fields: deepCopy(d.fields).(map[string]any), source: d.source, sources: maps.Clone(d.sources)}
}

func deepCopy(value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, child := range value {
			copied[key] = deepCopy(child)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = deepCopy(item)
		}
		return copied
	}
	return value
}

// pair is an entry of extraArgs or extraEnvs.
func pair(name string, value any) any { return map[string]any{"name": name, "value": value} }

// sections are the parts of a ClusterConfiguration that each describe one static pod.
func sections() []string {
	return []string{"apiServer", "controllerManager", "scheduler", "etcd.local"}
}

func argumentFields() []string {
	fields := []string{"nodeRegistration.kubeletExtraArgs"}
	for _, section := range sections() {
		fields = append(fields, section+".extraArgs")
	}
	return fields
}

// listArguments converts the mappings of v1beta3.
func (d *document) listArguments() {
	for _, field := range argumentFields() {
		mapping, isMapping := d.get(field).(map[string]any)
		if !isMapping {
			continue
		}
		list := []any{}
		for _, name := range slices.Sorted(maps.Keys(mapping)) {
			list = append(list, pair(name, mapping[name]))
		}
		d.set(field, list, "")
	}
}

// inVersion returns a copy of one of kubeadm's own kinds for v1beta3 or v1beta4.
func (d *document) inVersion(apiVersion string) *document {
	converted := d.clone()
	converted.set("apiVersion", apiVersion, "")
	if !strings.HasSuffix(apiVersion, "/v1beta3") {
		converted.remove("apiServer.timeoutForControlPlane")
		return converted
	}
	for _, field := range argumentFields() {
		mapping := map[string]any{}
		for _, item := range converted.list(field) {
			argument, _ := item.(map[string]any)
			name, _ := argument["name"].(string)
			mapping[name] = argument["value"]
		}
		if converted.remove(field); len(mapping) > 0 {
			converted.set(field, mapping, "")
		}
	}
	for _, section := range sections() {
		converted.remove(section + ".extraEnvs")
	}
	newer := []string{"encryptionAlgorithm", "certificateValidityPeriod", "caCertificateValidityPeriod", "proxy", "dns.disabled"}
	for _, field := range newer {
		converted.remove(field)
	}
	return converted
}
