package conf

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"kdoctor/internal/facts"
)

// Service is how systemd would start a service. Its environment may hold secrets.
type Service struct {
	Environment facts.Settings
	Command     facts.Settings // program first; each word keeps the place it came from
	Directory   string         // the working directory, from which relative paths start
	Ignored     facts.Settings // each value says why
}

// maxIgnored keeps a file that is no environment file at all from filling the report.
const maxIgnored = 20

// maxCommand bounds what variables add to a command line, since each can be named many times.
const maxCommand = 256 << 10

// ResolveService applies a unit's settings. read returns the variables of an EnvironmentFile=.
// A valid specifier that specifiers lacks stays as it is written.
func ResolveService(
	settings facts.Settings,
	specifiers map[byte]string,
	read func(path string, optional bool) facts.Settings,
) Service {
	service := Service{Directory: "/"}
	if dir := strings.TrimPrefix(settings.Value("Service.WorkingDirectory"), "-"); strings.HasPrefix(dir, "/") {
		service.Directory = dir
	}
	service.noteMisplaced(settings)
	for _, line := range UnitList(settings, "Service.Environment") {
		service.setFromUnit(line, specifiers)
	}
	for _, line := range UnitList(settings, "Service.EnvironmentFile") {
		path, _ := expandSpecifiers(line.Value, specifiers)
		path, optional := strings.CutPrefix(path, "-")
		for _, variable := range read(path, optional) {
			service.setFromFile(variable)
		}
	}
	for _, line := range UnitList(settings, "Service.UnsetEnvironment") {
		unset := Words(line.Value)
		service.Environment = slices.DeleteFunc(service.Environment, func(s facts.Setting) bool {
			return slices.Contains(unset, s.Name) || slices.Contains(unset, s.Name+"="+s.Value)
		})
	}
	if starts := UnitList(settings, "Service.ExecStart"); len(starts) > 0 {
		service.expandCommand(starts[0], specifiers)
	}
	return service
}

// ignore records that systemd skips a line, and why. It never quotes the value, which may be a secret.
func (s *Service) ignore(at facts.Setting, why string) {
	ignored := facts.Setting{Value: why, Source: at.Source, Line: at.Line}
	if len(s.Ignored) < maxIgnored && !slices.Contains(s.Ignored, ignored) {
		s.Ignored = append(s.Ignored, ignored)
	}
}

// noteMisplaced records the lines that are meant for the service, but are in the wrong section or case.
func (s *Service) noteMisplaced(settings facts.Settings) {
	for _, setting := range settings {
		section, key, _ := strings.Cut(setting.Name, ".")
		if section == "Service" && strings.HasPrefix(key, "--") {
			s.ignore(setting,
				"this flag is not part of the line above, which must end in a backslash with no space after it")
		}
		if strings.HasPrefix(section, "X-") { // systemd leaves such sections to other programs
			continue
		}
		for _, known := range []string{"Environment", "EnvironmentFile", "ExecStart"} {
			if !strings.EqualFold(key, known) {
				continue
			}
			switch {
			case section != "Service":
				s.ignore(setting, known+"= is only valid in the [Service] section")
			case key != known:
				s.ignore(setting, key+"= must be written "+known+"=")
			}
		}
	}
}

// setFromUnit applies one Environment= line.
func (s *Service) setFromUnit(line facts.Setting, specifiers map[byte]string) {
	words, complete := split(line.Value, true)
	// systemd has no comments after a value. It skips those words as invalid, which does no harm.
	inComment := false
	for _, word := range words {
		inComment = inComment || strings.HasPrefix(word, "#")
		word, resolved := expandSpecifiers(word, specifiers)
		name, value, assigns := strings.Cut(word, "=")
		valid := assigns && isVariableName(name)
		if inComment && !valid {
			continue
		}
		switch {
		case !valid:
			s.ignore(line, `a space ends the value: put quotes around the whole "NAME=value"`)
		case !resolved:
			s.ignore(line, name+" contains an invalid % specifier: write %% for a percent sign")
		default:
			variable := facts.Setting{Name: name, Value: value, Source: line.Source, Line: line.Line}
			s.Environment = append(s.Environment, variable)
		}
	}
	if !complete && !inComment {
		s.ignore(line, "a quote is not closed, or a backslash starts an unknown escape sequence")
	}
}

// setFromFile applies one assignment of an EnvironmentFile=.
func (s *Service) setFromFile(variable facts.Setting) {
	switch name := variable.Name; {
	case isVariableName(name):
		s.Environment = append(s.Environment, variable)
	case strings.HasPrefix(name, bom+"#"):
		return // the byte order mark spoils only a comment
	case strings.HasPrefix(name, bom):
		s.ignore(variable, "a byte order mark is read as part of the name: save the file without one")
	case strings.HasPrefix(name, "export "):
		s.ignore(variable, `this file is not a shell script: remove the word "export"`)
	default:
		s.ignore(variable, "this line is not NAME=value: a value that spans several lines needs quotes around it")
	}
}

func isVariableName(name string) bool {
	if name == "" || unicode.IsDigit(rune(name[0])) {
		return false
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !isAlphanumeric(r) })
}

func isAlphanumeric(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// expandSpecifiers replaces specifiers such as %n. It fails on a digit or letter that is no specifier.
func expandSpecifiers(word string, specifiers map[byte]string) (expanded string, ok bool) {
	const valid = "aAbBcCdDEfgGhHiIjJlLmMnNopPqrRsStTuUvVwWyY"
	var out []byte
	for i := 0; i < len(word); i++ {
		if word[i] != '%' || i+1 == len(word) {
			out = append(out, word[i])
			continue
		}
		i++
		switch letter := word[i]; {
		case letter == '%':
			out = append(out, '%')
		case specifiers[letter] != "":
			out = append(out, specifiers[letter]...)
		case isAlphanumeric(rune(letter)) && strings.IndexByte(valid, letter) < 0:
			return word, false
		default:
			out = append(out, '%', letter)
		}
	}
	return string(out), true
}

// expandCommand sets the command from an ExecStart= line.
func (s *Service) expandCommand(execStart facts.Setting, specifiers map[byte]string) {
	text := strings.TrimLeft(execStart.Value, "-@+!:") // systemd's special executable prefixes
	words, complete := split(text, true)
	if !complete { // in a command, systemd accepts an unknown escape
		words = Words(text)
	}
	variables := variableExpander{environment: s.Environment, remaining: maxCommand}
	for _, word := range words {
		word, _ = expandSpecifiers(word, specifiers)
		// $NAME as a whole word is split into words. ${NAME} is not, and $$ is a dollar sign.
		name, hasDollar := strings.CutPrefix(word, "$")
		if hasDollar && strings.IndexAny(name, "{$") != 0 {
			variable := variables.lookUp(name)
			s.addArguments(variable, Words(variable.Value)...)
		} else {
			s.addArguments(execStart, variables.expand(word))
		}
	}
}

func (s *Service) addArguments(origin facts.Setting, words ...string) {
	for _, word := range words {
		s.Command = append(s.Command, facts.Setting{Value: word, Source: origin.Source, Line: origin.Line})
	}
}

// variableExpander gives the values of variables until they add up to too many bytes.
type variableExpander struct {
	environment facts.Settings
	remaining   int
}

var variableReference = regexp.MustCompile(`\$\$|\$\{\w+\}`)

func (e *variableExpander) lookUp(name string) facts.Setting {
	variable, _ := e.environment.Get(name)
	e.remaining -= len(variable.Value)
	if e.remaining < 0 {
		variable.Value = ""
	}
	return variable
}

// expand replaces ${NAME} and $$ within a word.
func (e *variableExpander) expand(word string) string {
	return variableReference.ReplaceAllStringFunc(word, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		return e.lookUp(strings.Trim(reference, "${}")).Value
	})
}
