package cli

import (
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/sys/rootfs"
)

const (
	settingsFile    = "/etc/kdoctor.yaml"
	settingsVersion = 1
)

// accepted reads the findings that this machine's owner has decided to live with.
func accepted(root string) ([]finding.Acceptance, error) {
	data, file := rootfs.FS{Root: root}.Read(settingsFile)
	if file.State == facts.Absent || file.State == facts.Denied {
		return nil, nil
	}
	if !file.OK() {
		return nil, fmt.Errorf("%s %s", settingsFile, file.Error)
	}
	var settings struct {
		Version int                  `json:"version"`
		Accept  []finding.Acceptance `json:"accept"`
	}
	err := yaml.UnmarshalStrict(data, &settings)
	// A newer version explains an error about unknown fields, so it is reported first.
	if settings.Version > settingsVersion {
		return nil, fmt.Errorf("%s is version %d, and this kdoctor reads only %d",
			settingsFile, settings.Version, settingsVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settingsFile, err)
	}
	for _, entry := range settings.Accept {
		if err := known(entry.ID); err != nil {
			return nil, fmt.Errorf("%s: %w", settingsFile, err)
		}
		if strings.TrimSpace(entry.Reason) == "" {
			return nil, fmt.Errorf("%s: %s is accepted without a reason", settingsFile, entry.ID)
		}
	}
	return settings.Accept, nil
}
