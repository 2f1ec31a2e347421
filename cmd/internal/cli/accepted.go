package cli

import (
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/sys/rootfs"
)

const settingsFile = "/etc/kdoctor.yaml"

// accepted reads the findings that this machine's owner has decided to live with.
func accepted(root string) ([]finding.Acceptance, error) {
	data, file := rootfs.FS{Root: root}.Read(settingsFile)
	if file.State == facts.Absent || file.State == facts.Denied {
		return nil, nil
	} else if !file.OK() {
		return nil, fmt.Errorf("%s %s", settingsFile, file.Error)
	}
	var settings struct {
		Version int                  `json:"version"`
		Accept  []finding.Acceptance `json:"accept"`
	}
	if err := yaml.UnmarshalStrict(data, &settings); settings.Version > 1 {
		return nil, fmt.Errorf("%s is version %d, and this kdoctor reads only 1", settingsFile, settings.Version)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", settingsFile, err)
	}
	for _, entry := range settings.Accept {
		if err := known(entry.ID); err != nil {
			return nil, fmt.Errorf("%s: %w", settingsFile, err)
		} else if strings.TrimSpace(entry.Reason) == "" {
			return nil, fmt.Errorf("%s: %s is accepted without a reason", settingsFile, entry.ID)
		}
	}
	return settings.Accept, nil
}
