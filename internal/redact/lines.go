package redact

import (
	"net/netip"
	"path"
	"slices"
	"strings"
)

const byteOrderMark = "\ufeff"

var (
	// A logical line goes on after a backslash, and within quotes that open a value.
	logicalLine = lazy(`(?m)^[ \t]*[#;].*|^(?:[ \t]*(?:export +)?\w+=(?:"(?:\\(?s:.)|[^"\\])*"|'[^']*')|.)(?:\\\r?\n|.)*`)
	assignment  = lazy(`(?s)^((?:export +)?-?)([\w./*-]+)([ \t]*=[ \t]*)(.*)$`)
	section     = lazy(`^\[[A-Za-z*-]+\]$`)
	// A quote that is not closed takes the rest.
	shellWords   = lazy(`(?:"(?:\\(?s:.)|[^"\\])*"?|'[^']*'?|\\\S|[^\s\\])+`)
	field        = lazy(`#.*|\S+`)
	hostOrModule = lazy(`^[\w.-]+$`)
	device       = lazy(`^((PART)?(UUID|LABEL)=[\w".-]+|none|swap|tmpfs|proc|sysfs|devpts)$`)
	variable     = lazy(`^\$[{(]?[A-Z_]+[})]?$`)
)

// Lines masks a file line for line. It keeps the structure, the keys and the values that are known to be
// harmless. Masks differ where the values do, so a diff of two masked files shows every line that changed.
func Lines(file, text string) string {
	if rest, found := strings.CutPrefix(text, byteOrderMark); found {
		return byteOrderMark + Lines(file, rest)
	}
	if strings.Contains(path.Base(file), ".toml") {
		return maskTOML(text)
	}
	if masked, isYAML := maskYAML(text); isYAML {
		return masked
	}
	// The lines of a key in PEM can look like assignments.
	text = pemBlock().ReplaceAllStringFunc(text, hideLines)
	return logicalLine().ReplaceAllStringFunc(text, func(line string) string {
		return within(line, " \t\r", func(line string) string { return maskLine(file, line) })
	})
}

var pemBlock = lazy(`(?ms)^-----BEGIN .*?(^-----END |\z)`)

// within applies mask to text without the characters of cutset at its ends, which stay.
func within(text, cutset string, mask func(string) string) string {
	core := strings.Trim(text, cutset)
	if core == "" {
		return text
	}
	start := len(text) - len(strings.TrimLeft(text, cutset))
	return text[:start] + mask(core) + text[start+len(core):]
}

// withinQuotes applies mask to text without the pair of quotes around it, if it has one.
func withinQuotes(text string, mask func(string) string) string {
	last := len(text) - 1
	if last > 0 && strings.ContainsAny(text[:1], `"'`) && text[last] == text[0] {
		return text[:1] + mask(text[1:last]) + text[last:]
	}
	return mask(text)
}

// hideLines masks each line by itself.
func hideLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = within(line, " \t\r", Hide)
	}
	return strings.Join(lines, "\n")
}

// lineValue is Value for a file: it keeps the number of lines, and a change within a masked part shows.
func lineValue(name, value string) string {
	if strings.Contains(value, "\n") {
		return hideLines(value)
	}
	return tagged(Value(name, value), value)
}

// tagged gives the first plain mask in masked the tag of the whole original.
func tagged(masked, original string) string { return strings.Replace(masked, Mask, Hide(original), 1) }

// maskLine masks a line of a unit, an environment file, or one of the system's tables.
func maskLine(file, line string) string {
	name := path.Base(file)
	first := strings.Fields(line + " .")[0]
	_, addressErr := netip.ParseAddr(first)
	switch {
	case line[0] == '#' || line[0] == ';':
		return maskComment(file, line)
	case strings.Contains(name, "fstab"):
		return maskMount(line)
	case addressErr == nil && strings.Contains(name, "hosts"), first == "nameserver":
		return maskNames(line)
	case strings.Contains(name, "resolv") && slices.Contains([]string{"search", "domain", "options"}, first):
		return maskNames(line)
	case strings.Contains(file, "/modules") && hostOrModule().MatchString(line), section().MatchString(line):
		return line
	}
	return maskAssignment(line)
}

// maskComment keeps a comment only if kdoctor wrote it, or as far as it is a line that was commented out.
func maskComment(file, comment string) string {
	return within(comment, "#; \t", func(text string) string {
		if text == "Kubernetes needs this. Written by kdoctor." {
			return text
		}
		words := strings.Fields(text)
		isNameserver := len(words) == 2 && strings.TrimPrefix(words[0], byteOrderMark) == "nameserver"
		if isNameserver {
			return Secrets(text)
		}
		if strings.Contains(text, "=") || slices.Contains(words, "swap") {
			return maskLine(file, text)
		}
		return Hide(text)
	})
}

// maskNames masks a line of hosts or resolv.conf, which has only addresses, names and options.
func maskNames(line string) string {
	return field().ReplaceAllStringFunc(line, func(word string) string {
		if word[0] == '#' {
			return within(word, "# ", Hide)
		}
		return lineValue("name", word)
	})
}

// maskMount masks a line of fstab.
func maskMount(line string) string {
	const typeColumn, optionsColumn = 3, 4
	fields := strings.Fields(line)
	if len(fields) < typeColumn || (!device().MatchString(fields[1]) && fields[1][0] != '/') {
		return hideLines(line)
	}
	column := 0
	return field().ReplaceAllStringFunc(line, func(word string) string {
		column++
		switch {
		case word[0] == '#':
			return within(word, "# ", Hide)
		case column < typeColumn && device().MatchString(word), column > optionsColumn && len(word) == 1:
			return word
		case column == typeColumn:
			return Name(word)
		case column == optionsColumn:
			return maskMountOptions(word)
		}
		return lineValue("", word)
	})
}

func maskMountOptions(list string) string {
	options := strings.Split(list, ",")
	for i, option := range options {
		name, value, hasValue := strings.Cut(option, "=")
		switch {
		case name == "user" && hasValue: // cifs takes user=NAME%PASSWORD
			options[i] = name + "=" + Hide(value)
		case !mountOptions()[foldName(name)]:
			options[i] = Hide(option)
		}
	}
	return strings.Join(options, ",")
}

// maskAssignment masks NAME=VALUE, where the value may be a command line or more assignments.
func maskAssignment(text string) string {
	parts := assignment().FindStringSubmatch(text)
	if parts == nil {
		return hideLines(text)
	}
	prefix, name, equals, value := parts[1], parts[2], parts[3], parts[4]
	switch {
	case name == "Environment":
		value = shellWords().ReplaceAllStringFunc(value, func(word string) string {
			return withinQuotes(word, maskAssignment)
		})
	case strings.HasPrefix(name, "Exec"), strings.HasSuffix(name, "_ARGS"), strings.HasSuffix(name, "_OPTS"):
		value = withinQuotes(value, maskCommandLine)
	case harmlessUnitKeys()[foldName(name)]:
		value = lineValue("name", value)
	default:
		value = withinQuotes(value, func(value string) string { return lineValue(name, value) })
	}
	return prefix + Name(name) + equals + value
}

func maskCommandLine(text string) string {
	var command commandLine
	return shellWords().ReplaceAllStringFunc(text, func(word string) string { return withinQuotes(word, command.mask) })
}

// commandLine masks the words of a command, one after the other.
type commandLine struct {
	flag string // the flag that the next word may be the value of
}

func (c *commandLine) mask(word string) string {
	flag := c.flag
	c.flag = ""
	switch {
	case variable().MatchString(word), slices.Contains(programs(), word):
		return word
	case !strings.HasPrefix(word, "-") || absolutePath().MatchString(word):
		return lineValue(flag, word)
	}
	option, value, joined := strings.Cut(SplitOption(word), "=")
	name := strings.TrimLeft(option, "-")
	if Name(name) != name {
		return hideLines(word)
	}
	if !joined {
		c.flag = name
		return word
	}
	return option + "=" + withinQuotes(value, func(value string) string { return lineValue(name, value) })
}

func programs() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "sh", "bash"}
}

// SplitOption turns a word such as -pSECRET, whose value would pass for the name of a flag, into -p=SECRET.
func SplitOption(word string) string {
	name, _, joined := strings.Cut(strings.TrimPrefix(word, "-"), "=")
	isShort := len(name) > 1 && word[0] == '-' && name[0] != '-'
	// Go programs take long flags with one dash too.
	isLong := isHarmlessName(name) || endsInPathWord(name) || (joined && name == strings.ToLower(name))
	if !isShort || isLong {
		return word
	}
	return word[:2] + "=" + word[2:]
}
