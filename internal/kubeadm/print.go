package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	yamlv3 "gopkg.in/yaml.v3"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// Print returns the configuration for a person: with its sources, its gaps and the hand edits, and without secrets.
// It is complete if nothing is missing or masked.
func (c *Config) Print(ctx context.Context) (text string, complete bool, err error) {
	edits, err := c.proof(ctx)
	if err != nil {
		return "", false, err
	}
	var masked []string
	var documents []*document
	for _, d := range c.documents() {
		d = d.clone()
		masked = append(masked, d.mask()...)
		documents = append(documents, d)
	}
	if c.node.Role == facts.RoleWorker {
		documents[0] = c.asJoin(documents[0])
	}
	body, err := c.encode(documents)
	if err != nil {
		return "", false, err
	}

	var out strings.Builder
	section := func(heading string, lines []string) {
		if len(lines) == 0 {
			return
		}
		fmt.Fprintf(&out, "#\n# %s\n", heading)
		for _, line := range lines {
			fmt.Fprintf(&out, "#   %s\n", redact.Printable(redact.Secrets(line)))
		}
	}
	var gaps []string
	for _, missing := range c.gaps {
		gaps = append(gaps, missing.field+": "+missing.why)
	}
	fmt.Fprintf(&out, "# The kubeadm configuration of %s, for kubeadm %s.\n", redact.Printable(c.node.Name), c.version)
	section("NOT RECOVERED. kubeadm would use its defaults for these, so fill in what you had set:", gaps)
	section("MASKED, since they may be secret. Put the real values in before you use this file:", masked)
	section("Compared with the manifests that kubeadm generates from this file:", edits)
	out.Write(body)
	return out.String(), len(gaps)+len(masked) == 0, nil
}

// asJoin names the kubelet's kubeconfig for discovery, since a token would be a secret.
func (c *Config) asJoin(init *document) *document {
	init.set("kind", joinKind, "")
	init.remove("localAPIEndpoint")
	init.set("discovery.file.kubeConfigPath", facts.KubernetesDir+"/kubelet.conf", "in place of a token")
	return init
}

// mask hides what may be a secret, and returns where that was. No field of these kinds is meant for one, but free
// text can hold anything.
func (d *document) mask() []string {
	var masked []string
	lists := argumentFields()
	for _, section := range sections() {
		lists = append(lists, section+".extraEnvs")
	}
	for _, field := range lists {
		for _, item := range d.list(field) {
			entry, _ := item.(map[string]any)
			name, _ := entry["name"].(string)
			value := fmt.Sprint(cmp.Or[any](entry["value"], ""))
			if value != "" && redact.Value(name, value) != value {
				entry["value"] = redact.Mask
				masked = append(masked, field+": "+redact.Name(name))
			}
		}
	}
	for _, field := range []string{"staticPodURL", "staticPodURLHeader"} {
		if d.get(field) != nil {
			d.set(field, redact.Mask, "")
			masked = append(masked, field)
		}
	}
	return masked
}

func (c *Config) encode(documents []*document) ([]byte, error) {
	var out bytes.Buffer
	encoder := yamlv3.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, d := range documents {
		if slices.Contains([]string{initKind, joinKind, clusterKind}, d.text("kind")) {
			d = d.inVersion(c.apiVersion())
		}
		var root yamlv3.Node
		if err := root.Encode(d.fields); err != nil {
			return nil, err
		}
		moveToFront(&root, "kind")
		moveToFront(&root, "apiVersion")
		if d.source != "" {
			root.HeadComment = redact.Printable("From " + d.source + ".")
		}
		d.annotate(&root, "")
		if err := encoder.Encode(&root); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func moveToFront(mapping *yamlv3.Node, key string) {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			mapping.Content = slices.Concat(mapping.Content[i:i+2], mapping.Content[:i], mapping.Content[i+2:])
			return
		}
	}
}

func (d *document) annotate(mapping *yamlv3.Node, prefix string) {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		key.LineComment = redact.Printable(d.sources[prefix+key.Value])
		if value.Kind == yamlv3.MappingNode {
			d.annotate(value, prefix+key.Value+".")
		}
	}
}
