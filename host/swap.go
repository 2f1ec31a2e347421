package host

import (
	"path/filepath"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/systemd"
)

func (r Reader) swap() facts.Fact[[]facts.Swap] {
	data, file := r.FS.Read("/proc/swaps")
	if file.State == facts.Absent { // a kernel built without swap
		return facts.Known[[]facts.Swap](nil)
	}
	var areas []facts.Swap
	for number, line := range conf.Lines(data) {
		if fields := strings.Fields(line); number > 1 && len(fields) > 3 {
			kib, _ := strconv.ParseInt(fields[3], 10, 64)
			areas = append(areas, facts.Swap{Device: strings.ReplaceAll(fields[0], `\040`, " "), UsedBytes: kib << 10})
		}
	}
	return facts.Fact[[]facts.Swap]{Outcome: file.Outcome, Value: areas}
}

func (r Reader) swapAtBoot() []facts.SwapSource {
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
				sources = append(sources, facts.SwapSource{Kind: facts.SwapUnit, Setting: facts.Setting{Value: unit, Source: link}})
			}
		}
	}
	return append(sources, r.zramSwap()...)
}

func (r Reader) zramSwap() []facts.SwapSource {
	if !r.FS.Stat("/usr/lib/systemd/system-generators/zram-generator").Exists() {
		return nil
	}
	var files, dropInDirs []string
	for _, dir := range systemd.Dirs("systemd") {
		if main := dir + "/zram-generator.conf"; len(files) == 0 && (r.FS.Stat(main).Exists() || r.FS.Stat(main).Link != "") {
			files = append(files, main)
		}
		dropInDirs = append(dropInDirs, dir+"/zram-generator.conf.d")
	}
	var sources []facts.SwapSource
	for _, path := range append(files, r.FS.Layered(dropInDirs...)...) {
		data, _ := r.FS.Read(path)
		settings := conf.UnitSettings(path, data)
		for number, line := range conf.Lines(data) {
			device := strings.Trim(strings.TrimSpace(line), "[]")
			unit := "dev-" + device + ".swap"
			if strings.HasPrefix(line, "[zram") && settings.Value(device+".mount-point") == "" && !systemd.Masked(r.FS, unit) {
				sources = append(sources, facts.SwapSource{Kind: facts.SwapZram, Setting: facts.Setting{Value: unit, Source: path, Line: number}})
			}
		}
	}
	return sources
}
