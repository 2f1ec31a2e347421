package kubeadm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/rootfs"
)

// given is what the user's --config says beyond its documents.
type given struct {
	// isWhole is set for a file of kubeadm init. What that leaves out had kubeadm's defaults.
	isWhole bool
	skipped []any // its skipPhases
}

// readGiven lays a file over what the node itself says.
func (c *Config) readGiven(path string) error {
	data, file := rootfs.FS{}.Read(path)
	if !file.OK() {
		return errors.New(file.Error)
	}
	if strings.Contains(string(data), redact.Mask) {
		return errors.New("it still has a masked value")
	}
	documents, err := parseDocuments(path, data)
	if err != nil {
		return err
	}
	c.cluster, c.kubelet, c.proxy = documents[clusterKind], documents[kubeletKind], documents[proxyKind]
	own := documents[initKind]
	if join := documents[joinKind]; own == nil && join != nil {
		own = join
		own.set("localAPIEndpoint", join.get("controlPlane.localAPIEndpoint"), "")
	}
	if own == nil && c.cluster == nil {
		return errors.New("it has no InitConfiguration, JoinConfiguration or ClusterConfiguration")
	}
	if own == nil {
		own = newDocument(initKind)
	}
	if err := c.contradiction(own); err != nil {
		return err
	}
	c.given = given{isWhole: c.cluster != nil && documents[joinKind] == nil, skipped: own.list("skipPhases")}
	c.takeNodeSettings(own)
	if c.cluster != nil && c.skips(release.AddonCoreDNS) {
		c.cluster.set("dns.disabled", true, "skipPhases")
	}
	if c.cluster != nil && c.skips(release.AddonKubeProxy) {
		c.cluster.set("proxy.disabled", true, "skipPhases")
	}
	return nil
}

// takeNodeSettings leaves out what is about tokens, or about one run of kubeadm.
func (c *Config) takeNodeSettings(own *document) {
	for _, section := range []string{"localAPIEndpoint", "nodeRegistration", "patches"} {
		fields, _ := own.get(section).(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if fields[name] != "" {
				c.init.set(section+"."+name, fields[name], own.source)
			}
		}
	}
	c.gaps = slices.DeleteFunc(c.gaps, func(g gap) bool { return g.field == extraKubeletArgs || c.init.text(g.field) != "" })
}

// contradiction finds the file of another node, or one from before an upgrade.
func (c *Config) contradiction(own *document) error {
	for _, field := range []string{nodeName, advertiseAddress} {
		isKnown := c.init.text(field) != "" && c.init.sources[field] != fromHostName
		if isKnown && own.text(field) != "" && own.text(field) != c.init.text(field) {
			return fmt.Errorf("it seems to be another node's: it has %s %s, and %s has %s",
				field, own.text(field), c.init.sources[field], c.init.text(field))
		}
	}
	if c.cluster == nil || !isVersion(c.cluster.text("kubernetesVersion")) {
		return nil
	}
	version := "v" + strings.TrimPrefix(c.cluster.text("kubernetesVersion"), "v")
	var running []string
	for _, component := range []string{facts.APIServer, facts.ControllerManager, facts.Scheduler} {
		if pod := c.pods[component]; pod != nil {
			running = append(running, versionOf(pod))
		}
	}
	if len(running) > 0 && !slices.Contains(running, version) {
		return fmt.Errorf("it has kubernetesVersion %s, and this control plane runs %s", version, running[0])
	}
	return nil
}

// skips reports whether skipPhases has a phase, or the one that it is part of.
func (c *Config) skips(phase string) bool {
	parent, _, _ := strings.Cut(phase, " ")
	return slices.Contains(c.given.skipped, any(parent)) || slices.Contains(c.given.skipped, any(strings.ReplaceAll(phase, " ", "/")))
}
