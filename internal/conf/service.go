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
	Ignored     facts.Settings // each value says why
}

// maxIgnored keeps a file that is no environment file at all from filling the report.
const maxIgnored = 20

// maxCommand bounds what variables add to a command line, since each can be named many times.
const maxCommand = 256 << 10

// ResolveService applies a unit's settings. read returns the variables of an EnvironmentFile=.
// A valid specifier that specifiers lacks stays as it is written.
func ResolveService(settings facts.Settings, specifiers map[byte]string, read func(path string, optional bool) facts.Settings) Service {
	var service Service
	service.noteMisplaced(settings)
	for _, line := range UnitList(settings, "Service.Environment") {
		service.setFromUnit(line, specifiers)
	}
	for _, line := range UnitList(settings, "Service.EnvironmentFile") {
		path, _ := expandSpecifiers(line.Value, specifiers)
		for _, variable := range read(strings.CutPrefix(path, "-")) {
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

func (s *Service) ignore(at facts.Setting, why string) {
	if ignored := (facts.Setting{Value: why, Source: at.Source, Line: at.Line}); len(s.Ignored) < maxIgnored && !slices.Contains(s.Ignored, ignored) {
		s.Ignored = append(s.Ignored, ignored)
	}
}

func (s *Service) noteMisplaced(settings facts.Settings) {
	for _, setting := range settings {
		section, key, _ := strings.Cut(setting.Name, ".")
		if section == "Service" && strings.HasPrefix(key, "--") {
			s.ignore(setting, "this flag continues nothing: the line above must end in a backslash, with no space after it")
		}
		for _, known := range []string{"Environment", "EnvironmentFile", "ExecStart"} {
			switch {
			case !strings.EqualFold(key, known) || strings.HasPrefix(section, "X-"):
			case section != "Service":
				s.ignore(setting, known+"= counts only below a line that reads [Service]")
			case key != known:
				s.ignore(setting, key+"= must be written "+known+"=")
			}
		}
	}
}

func (s *Service) setFromUnit(line facts.Setting, specifiers map[byte]string) {
	words, whole := split(line.Value, true)
	remark := false // systemd knows no comment after a value, but nothing is lost when it skips the words
	for _, word := range words {
		remark = remark || strings.HasPrefix(word, "#")
		word, resolved := expandSpecifiers(word, specifiers)
		name, value, assigns := strings.Cut(word, "=")
		switch {
		case remark && (!assigns || !isVariableName(name)):
		case !assigns || !isVariableName(name):
			s.ignore(line, `a space ends the value: put quotes around the whole "NAME=value"`)
		case !resolved:
			s.ignore(line, name+" holds a % that is no specifier: write %% for a percent sign")
		default:
			s.Environment = append(s.Environment, facts.Setting{Name: name, Value: value, Source: line.Source, Line: line.Line})
		}
	}
	if !whole && !remark {
		s.ignore(line, "a quote is not closed, or a backslash is no known escape")
	}
}

func (s *Service) setFromFile(variable facts.Setting) {
	switch name := variable.Name; {
	case isVariableName(name):
		s.Environment = append(s.Environment, variable)
	case strings.HasPrefix(name, bom+"#"):
	case strings.HasPrefix(name, bom):
		s.ignore(variable, "a byte order mark is read as part of the name: save the file without one")
	case strings.HasPrefix(name, "export "):
		s.ignore(variable, `this is no shell script: drop the word "export"`)
	default:
		s.ignore(variable, "this is no NAME=value: a value of several lines needs quotes around it")
	}
}

func isVariableName(name string) bool {
	return name != "" && !unicode.IsDigit(rune(name[0])) && !strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !isAlphanumeric(r) })
}

func isAlphanumeric(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// expandSpecifiers replaces %n and its like. A digit or letter that is no specifier spoils the word.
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

func (s *Service) expandCommand(execStart facts.Setting, specifiers map[byte]string) {
	reference := regexp.MustCompile(`\$\$|\$\{\w+\}`)
	text := strings.TrimLeft(execStart.Value, "-@+!:")
	words, whole := split(text, true)
	if !whole { // here systemd lets an unknown escape pass
		words = Words(text)
	}
	left := maxCommand
	valueOf := func(name string) facts.Setting {
		variable, _ := s.Environment.Get(name)
		if left -= len(variable.Value); left < 0 {
			variable.Value = ""
		}
		return variable
	}
	for _, word := range words {
		word, _ = expandSpecifiers(word, specifiers)
		origin, values := execStart, []string{word}
		if name, ok := strings.CutPrefix(word, "$"); ok && strings.IndexAny(name, "{$") != 0 {
			origin = valueOf(name)
			values = Words(origin.Value)
		} else {
			values[0] = reference.ReplaceAllStringFunc(word, func(found string) string {
				if found == "$$" {
					return "$"
				}
				return valueOf(found[2 : len(found)-1]).Value
			})
		}
		for _, value := range values {
			s.Command = append(s.Command, facts.Setting{Value: value, Source: origin.Source, Line: origin.Line})
		}
	}
}
