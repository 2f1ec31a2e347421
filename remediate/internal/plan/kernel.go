package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/safefile"
	"kdoctor/remediate/internal/step"
)

const procpsFile = "/etc/sysctl.conf"

// appendMissing adds those of the lines that a file does not have yet.
func appendMissing(lines ...string) step.Transform {
	return func(data []byte) ([]byte, error) {
		for _, line := range lines {
			existing := strings.Split(strings.ReplaceAll(string(data), "\r", ""), "\n")
			if !slices.Contains(existing, line) {
				data = conf.AppendLines(data, line)
			}
		}
		return data, nil
	}
}

// winningSysctlFile names a file of kdoctor's own that sorts after every other, and so overrides them.
func winningSysctlFile(files []string) string {
	const suffix = "-kdoctor.conf"
	name := "99-zz" + suffix
	for _, path := range files {
		other := filepath.Base(path)
		for prefix := "zz"; other > name; prefix += "z" {
			name = prefix + suffix
			if len(prefix) > len(other) { // it has a character beyond z
				name = other + suffix
			}
		}
	}
	return "/etc/sysctl.d/" + name
}

func (p *planner) setSysctl(key, value string) error {
	sysctl := p.node.Kernel.Sysctls[key]
	if sysctl.Live.Value != value {
		p.add(step.Editing, &step.SysctlWrite{Key: key, Before: sysctl.Live.Value, After: value})
	}
	// sysctl --system applies /etc/sysctl.conf last, so nothing can override its lines.
	for _, line := range sysctl.Reload {
		if line.Source != procpsFile || line.Value == value {
			continue
		}
		err := p.files.Edit(procpsFile, func(data []byte) ([]byte, error) {
			return conf.SetSysctlLine(data, line.Line, value), nil
		})
		if err != nil {
			return err
		}
	}
	return p.setSysctlAtBoot(key, value, sysctl.Boot)
}

// setSysctlAtBoot takes the lines that set the key at boot, in the order in which they are applied.
func (p *planner) setSysctlAtBoot(key, value string, atBoot facts.Settings) error {
	own := winningSysctlFile(p.node.Kernel.SysctlFiles)
	if len(atBoot) > 0 {
		last := atBoot[len(atBoot)-1]
		if last.Value == value || last.Source == procpsFile {
			return nil
		}
		if last.Source != own {
			p.note("%s overrides %s:%d, which is left as it is.", own, last.Source, last.Line)
		}
	}
	return p.files.Edit(own, func(data []byte) ([]byte, error) {
		if line, ok := conf.Sysctls(own, data).Get(key); ok {
			return conf.SetSysctlLine(data, line.Line, value), nil
		}
		addKey := appendMissing("# Kubernetes needs these. Written by kdoctor.", key+" = "+value)
		return addKey(data)
	})
}

func (p *planner) loadModule(name string) error {
	module := p.node.Kernel.Netfilter
	if !module.Present.Value {
		p.add(step.Preparing, &step.Command{
			Do:    []string{"modprobe", name},
			Undo:  []string{"modprobe", "-r", name},
			Loose: true, // the module may be in use by then
		})
	}
	if module.LoadedBy != nil {
		return nil
	}
	const ownFile = "/etc/modules-load.d/kdoctor.conf"
	return p.files.Edit(ownFile, appendMissing("# Kubernetes needs this. Written by kdoctor.", name))
}

func (p *planner) disableSwap() error {
	for _, area := range p.node.Machine.Swap.Value {
		if err := p.swapOff(area.Device); err != nil {
			return err
		}
	}
	for _, source := range p.node.Machine.SwapAtBoot {
		var err error
		switch source.Kind {
		case facts.SwapFstab:
			err = p.files.Edit(source.Source, func(data []byte) ([]byte, error) {
				return conf.DisableFstabSwap(data), nil
			})
		case facts.SwapUnit: // remove the link that enables it
			err = p.files.Replace(source.Source, "", nil)
		default: // a generator makes the unit, so mask it
			err = p.files.Replace("/etc/systemd/system/"+source.Value, "", &safefile.Content{Link: os.DevNull})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) swapOff(device string) error {
	p.add(step.Editing, &step.Command{
		Do:    []string{"swapoff", device},
		Undo:  []string{"swapon", device},
		Check: []string{"sh", "-c", `! swapon --show=NAME --noheadings | grep -qxF "$0"`, device},
	})
	isPartition := strings.HasPrefix(device, "/dev/") && !strings.Contains(device, "zram")
	if !isPartition || len(p.node.Machine.SwapAtBoot) > 0 {
		return nil
	}
	// No file names it, so systemd may have found it by its partition type. A line in fstab overrides that.
	return p.files.Edit("/etc/fstab", func(data []byte) ([]byte, error) {
		if strings.Contains(string(data), device) {
			return data, nil
		}
		return conf.AppendLines(data, device+" none swap noauto 0 0"), nil
	})
}
