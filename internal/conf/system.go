package conf

import (
	"bytes"
	"net/netip"
	"path"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// Sysctls parses a sysctl.d file. Names have dots; a glob stays a glob, and a line that exempts
// a key from globs has the value "-".
func Sysctls(source string, data []byte) facts.Settings {
	var settings facts.Settings
	for number, line := range Lines(data) {
		line = strings.TrimSpace(line)
		if line == "" || isComment(line) {
			continue
		}
		key, value, assigns := strings.Cut(line, "=")
		if !assigns {
			if line[0] != '-' {
				continue
			}
			value = "-"
		}
		key = strings.TrimLeft(strings.TrimSpace(key), "-/") // a leading dash only silences errors
		key = strings.ReplaceAll(key, "/", ".")
		value = strings.TrimSpace(value)
		settings = append(settings, facts.Setting{Name: key, Value: value, Source: source, Line: number})
	}
	return settings
}

// SysctlAssignments returns the lines that set key, in order. A key that is named anywhere is
// exempt from globs. An alias is another name for the same kernel variable.
func SysctlAssignments(all facts.Settings, key string, aliases ...string) facts.Settings {
	var found facts.Settings
	names := append([]string{key}, aliases...)
	named := map[string]bool{}
	for _, name := range names {
		_, named[name] = all.Get(name)
	}
	for _, setting := range all {
		matches := slices.ContainsFunc(names, func(name string) bool {
			if named[name] || !strings.ContainsAny(setting.Name, "*?[") {
				return setting.Name == name
			}
			return matchesSysctlGlob(setting.Name, name)
		})
		number, isNumber := sysctlNumber(setting.Value)
		if matches && isNumber {
			setting.Value = number
			found = append(found, setting)
		}
	}
	return found
}

// matchesSysctlGlob matches names as paths, so that a star stops at a dot.
func matchesSysctlGlob(glob, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(glob, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matches
}

// sysctlNumber returns what the kernel takes of a value: the first word, and only a number.
func sysctlNumber(value string) (number string, ok bool) {
	number = firstWord(value)
	return number, number != "" && number != "-" && strings.Trim(number, "-0123456789") == ""
}

func firstWord(text string) string {
	words := strings.Fields(text)
	if len(words) == 0 {
		return ""
	}
	return words[0]
}

// SetSysctlLine changes the value on one line of a sysctl file.
func SetSysctlLine(data []byte, number int, value string) []byte {
	return EditLine(data, number, func(line string) string {
		key, old, _ := strings.Cut(line, "=")
		return key + "=" + strings.Replace(old, firstWord(old), value, 1)
	})
}

// Nameservers parses resolv.conf as Go programs such as the runtime and the kubelet do.
func Nameservers(source string, data []byte) (valid, malformed facts.Settings) {
	for number, line := range Lines(data) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.TrimPrefix(fields[0], bom) != "nameserver" {
			continue
		}
		setting := facts.Setting{Name: "nameserver", Source: source, Line: number}
		if len(fields) > 1 {
			setting.Value = fields[1]
		}
		_, err := netip.ParseAddr(setting.Value)
		// After a byte order mark, the resolver does not recognize the keyword.
		if err == nil && fields[0] == "nameserver" {
			valid = append(valid, setting)
		} else {
			malformed = append(malformed, setting)
		}
	}
	return valid, malformed
}

// Hosts parses /etc/hosts into one setting for each name, in lower case.
func Hosts(source string, data []byte) facts.Settings {
	var entries facts.Settings
	for number, line := range Lines(data) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if _, err := netip.ParseAddr(fields[0]); err != nil {
			continue
		}
		for _, name := range fields[1:] {
			name = strings.ToLower(strings.TrimSuffix(name, "."))
			entries = append(entries, facts.Setting{Name: name, Value: fields[0], Source: source, Line: number})
		}
	}
	return entries
}

// FstabSwap returns the swap areas that fstab turns on at boot.
func FstabSwap(source string, data []byte) facts.Settings {
	var areas facts.Settings
	for number, line := range Lines(data) {
		fields := fstabFields(line)
		if len(fields) < 3 || fields[0][0] == '#' || fields[2] != "swap" {
			continue
		}
		if len(fields) > 3 && isNoauto(fields[3]) {
			continue
		}
		areas = append(areas, facts.Setting{Name: "swap", Value: fields[0], Source: source, Line: number})
	}
	return areas
}

// isNoauto reads a list of mount options, in which the last of auto and noauto wins.
func isNoauto(options string) bool {
	noauto := false
	for option := range strings.SplitSeq(options, ",") {
		if option == "auto" || option == "noauto" {
			noauto = option == "noauto"
		}
	}
	return noauto
}

// fstabFields keeps a carriage return in the last field, as systemd does.
func fstabFields(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
}

// DisableFstabSwap adds noauto to every swap line. Commenting the lines out would be worse:
// systemd turns on the disk's swap partitions by itself when fstab names none.
func DisableFstabSwap(data []byte) []byte {
	for _, area := range FstabSwap("", data) {
		_, next := lineSpan(data, area.Line)
		endsInCR := bytes.HasSuffix(bytes.TrimSuffix(data[:next], []byte("\n")), []byte("\r"))
		data = EditLine(data, area.Line, func(line string) string { return withNoauto(line, endsInCR) })
	}
	return data
}

// withNoauto adds noauto to the options of an fstab line, which are its fourth field.
func withNoauto(line string, endsInCR bool) string {
	fields := fstabFields(line)
	padding := ""
	if endsInCR && len(fields) < 5 {
		padding = " 0 0" // or the carriage return would be read as part of the option
	}
	if len(fields) < 4 {
		return line + " noauto" + padding
	}
	end := 0
	for _, field := range fields[:4] {
		end += strings.Index(line[end:], field) + len(field)
	}
	return line[:end] + ",noauto" + line[end:] + padding
}
