package conf

import (
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// Flags pairs the words of a command line, as --flag=value, --flag value or a bare --flag.
// Values that are not known to be harmless are masked.
func Flags(words facts.Settings) facts.Settings {
	var flags facts.Settings
	for i := 0; i < len(words); i++ {
		flag := words[i]
		if !strings.HasPrefix(flag.Value, "-") || strings.Trim(flag.Value, "-") == "" {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(redact.SplitOption(flag.Value), "-"), "=")
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1].Value, "-") {
				i++
				value = words[i].Value
			}
		}
		flag.Name = strings.ReplaceAll(name, "_", "-")
		flag.Value = redact.Value(flag.Name, value)
		flag.Name = redact.FlagName(flag.Name)
		flags = append(flags, flag)
	}
	return flags
}
