package restart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/sys/systemd"
)

// unitState is a unit that a restart reaches.
type unitState struct {
	name    string
	started time.Time // zero unless it is active
}

// affectedUnits returns a unit, and then the active services that systemd restarts along with it.
func (g Guard) affectedUnits(ctx context.Context, name string) ([]unitState, error) {
	conn, err := g.Target.Env.Systemd(ctx)
	if err != nil {
		return nil, fmt.Errorf("systemd: %w", err)
	}
	defer conn.Close()

	var affected []unitState
	names := []string{name}
	for i := 0; i < len(names); i++ {
		properties, err := conn.GetUnitPropertiesContext(ctx, names[i])
		if err != nil {
			return nil, fmt.Errorf("systemd does not say what depends on %s: %w", names[i], err)
		}
		unit := unitState{name: names[i], started: activeSince(properties)}
		if i > 0 && unit.started.IsZero() { // a restart passes only to units that are active
			continue
		}
		if strings.HasSuffix(unit.name, ".service") {
			affected = append(affected, unit)
		}
		for _, relation := range []string{"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf"} {
			dependents, _ := properties[relation].([]string)
			for _, dependent := range dependents {
				if !slices.Contains(names, dependent) {
					names = append(names, dependent)
				}
			}
		}
	}
	return affected, nil
}

func activeSince(properties map[string]any) time.Time {
	microseconds, _ := properties["ActiveEnterTimestamp"].(uint64)
	if properties["ActiveState"] != "active" {
		return time.Time{}
	}
	return time.UnixMicro(int64(microseconds))
}

// changesOfOtherUnit is for a unit of which the snapshot has nothing.
func (g Guard) changesOfOtherUnit(unit unitState) []string {
	files := systemd.ReadService(g.fs(), unit.name).Files
	patterns := map[string][]string{
		"docker.service":           {"/etc/docker/daemon.json"},
		"systemd-resolved.service": {"/etc/systemd/resolved.conf", "/etc/systemd/resolved.conf.d/*.conf"},
	}
	for _, pattern := range patterns[unit.name] {
		for _, path := range g.fs().Glob(pattern) {
			files = append(files, g.fs().Stat(path))
		}
	}
	return g.changedFiles(unit.started, files...)
}
