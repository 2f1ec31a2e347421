package containerd

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// tomlFile is a configuration file of containerd.
type tomlFile struct {
	facts.ConfigFile
	doc conf.TOML
	bom bool
	// mergedWith holds the files whose older tables are copied in one go with this one's.
	mergedWith []conf.TOML
}

// Files is how the configuration is read. This package does no I/O of its own.
type Files struct {
	Read func(path string) ([]byte, facts.File)
	Glob func(pattern string) []string
}

func (fs Files) readTOML(path string) tomlFile {
	data, file := fs.Read(path)
	doc, file := conf.ParseTOMLFile(data, file)
	return tomlFile{ConfigFile: facts.ConfigFile{File: file}, doc: doc, bom: conf.HasBOM(data)}
}

// setting returns the value at a key under the given name, and whether the file has that key.
// The items of a list are joined by colons.
func (f tomlFile) setting(name string, key ...string) (facts.Setting, bool) {
	raw := f.doc.Get(key...)
	value := strings.Join(f.doc.Strings(key...), ":")
	// The quotes keep the string "true" apart from the boolean, which is what this option needs.
	if _, isString := raw.(string); isString && name == facts.SystemdCgroup {
		value = strconv.Quote(value)
	}
	return facts.Setting{Name: name, Value: value, Source: f.Path, Line: f.doc.Line(key...)}, raw != nil
}

// tableInEffect returns the config version in whose table the file's setting counts.
func (f tomlFile) tableInEffect(containerd, setting, handler string) int {
	return tableInEffect(f.mergedWith, containerd, f.Version, setting, handler)
}

const (
	maxFiles   = 100  // that are read: the main file and its imports
	maxImports = 1000 // that wait to be read
)

// withImports reads the main file and then its imports, breadth first, each one once.
func (fs Files) withImports(main string) []tomlFile {
	var files []tomlFile
	seen := map[string]bool{}
	for pending := []string{main}; len(pending) > 0 && len(files) < maxFiles; pending = pending[1:] {
		path := pending[0]
		if seen[path] {
			continue
		}
		seen[path] = true
		file := fs.readTOML(path)
		files = append(files, file)
		for _, pattern := range file.doc.Strings("imports") {
			if len(pending) > maxImports {
				break
			}
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(file.Path), pattern)
			}
			pattern = filepath.Clean(pattern)
			if strings.Contains(pattern, "*") {
				pending = append(pending, fs.Glob(pattern)...)
			} else {
				pending = append(pending, pattern)
			}
		}
	}
	return files
}

// convertsEachFile reports whether a release converts each file to its own config version before
// it merges them, as containerd does from 2.3. Earlier releases merge first.
func convertsEachFile(containerd string) bool {
	return release.HighestConfigVersion(containerd) >= 4
}

// resolveConfigVersions sets Version and mergedWith of each file.
func resolveConfigVersions(files []tomlFile, containerd string) {
	if convertsEachFile(containerd) {
		for i := range files {
			files[i].Version = cmp.Or(files[i].statedVersion(), 1)
			files[i].mergedWith = []conf.TOML{files[i].doc}
		}
		return
	}
	var docs []conf.TOML
	for _, file := range files {
		docs = append(docs, file.doc)
	}
	version := mergedConfigVersion(files, containerd)
	for i := range files {
		files[i].Version = version
		files[i].mergedWith = docs
	}
}

// statedVersion returns the config version that the file itself states, or 0.
func (f tomlFile) statedVersion() int {
	version, _ := strconv.Atoi(strings.Join(f.doc.Strings("version"), ""))
	return version
}

// mergedConfigVersion returns the config version of files that are merged before they are
// converted: the last file that states one decides. containerd 2 treats version 1 like none.
func mergedConfigVersion(files []tomlFile, containerd string) int {
	isRelease2 := release.Major(containerd) >= 2
	for _, file := range slices.Backward(files) {
		version := file.statedVersion()
		if version > 1 || (version == 1 && !isRelease2) {
			return version
		}
	}
	if isRelease2 {
		return 3
	}
	return 1
}
