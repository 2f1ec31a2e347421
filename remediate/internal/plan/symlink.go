package plan

import (
	"fmt"

	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/safefile"
)

// addSymlink replaces nothing: a file that is empty or not executable may be on its way, or switched off on purpose.
func (p *planner) addSymlink(a remedy.AddSymlink) error {
	if file := p.FS.Stat(a.Path); file.Exists() || file.Link != "" {
		return fmt.Errorf("%s exists, but is not a program that can be run; repair or remove it first", a.Path)
	}
	return p.files.Replace(a.Path, "", &safefile.Content{Link: a.Target})
}
