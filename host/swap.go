package host

import (
	"path/filepath"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/systemd"
)

func (r reader) swap() facts.Fact[[]facts.Swap] {
	data, file := r.FS.Read("/proc/swaps")
	if file.State == facts.Absent { // a kernel built without swap
		return facts.Known[[]facts.Swap](nil)
	}
	var areas []facts.Swap
	for number, line := range conf.Lines(data) {
		if fields := strings.Fields(line); number > 1 && len(fields) > 3 {
			device := strings.ReplaceAll(fields[0], `\040`, " ")
			usedKibibytes, _ := strconv.ParseInt(fields[3], 10, 64)
			areas = append(areas, facts.Swap{Device: device, UsedBytes: usedKibibytes << 10})
		}
	}
	return facts.Fact[[]facts.Swap]{Outcome: file.Outcome, Value: areas}
}

// swapAtBoot lists what would turn swap on at the next boot. A masked unit does not.
func (r reader) swapAtBoot() []facts.SwapSource {
	if systemd.Masked(r.FS, "swap.target") {
		return nil
	}
	var sources []facts.SwapSource
	fstab, _ := r.FS.Read("/etc/fstab")
	for _, area := range conf.FstabSwap("/etc/fstab", fstab) {
		if !systemd.Masked(r.FS, systemd.SwapUnitName(area.Value)) {
			sources = append(sources, facts.SwapSource{Kind: facts.SwapFstab, Setting: area})
		}
	}
	for _, pattern := range []string{"*.swap", "dphys-swapfile.service", "zramswap.service", "zram-config.service"} {
		for _, link := range r.FS.Glob("/etc/systemd/system/*.target.*/" + pattern) {
			if unit := filepath.Base(link); !systemd.Masked(r.FS, unit) {
				setting := facts.Setting{Value: unit, Source: link}
				sources = append(sources, facts.SwapSource{Kind: facts.SwapUnit, Setting: setting})
			}
		}
	}
	return append(sources, r.zramSwap()...)
}

func (r reader) zramSwap() []facts.SwapSource {
	if !r.FS.Stat("/usr/lib/systemd/system-generators/zram-generator").Exists() {
		return nil
	}
	var sources []facts.SwapSource
	for _, path := range r.zramConfigPaths() {
		data, _ := r.FS.Read(path)
		settings := conf.UnitSettings(path, data)
		for number, line := range conf.Lines(data) {
			if !strings.HasPrefix(line, "[zram") {
				continue
			}
			device := strings.Trim(strings.TrimSpace(line), "[]")
			unit := "dev-" + device + ".swap"
			// A device with a mount point is a file system, not swap.
			if settings.Value(device+".mount-point") == "" && !systemd.Masked(r.FS, unit) {
				setting := facts.Setting{Value: unit, Source: path, Line: number}
				sources = append(sources, facts.SwapSource{Kind: facts.SwapZram, Setting: setting})
			}
		}
	}
	return sources
}

// zramConfigPaths returns the first main file, which a link to /dev/null can be, and then the drop-ins.
func (r reader) zramConfigPaths() []string {
	var main, dropInDirs []string
	for _, dir := range systemd.Dirs("systemd") {
		path := dir + "/zram-generator.conf"
		if file := r.FS.Stat(path); len(main) == 0 && (file.Exists() || file.Link != "") {
			main = []string{path}
		}
		dropInDirs = append(dropInDirs, path+".d")
	}
	return append(main, r.FS.Layered(dropInDirs...)...)
}
