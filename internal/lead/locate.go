package lead

import (
	"net"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// maxEntries is how many lines are shown for one lead.
const maxEntries = 3

// Find returns the leads in an error, the most telling first, each with the entries that set it.
func Find(e facts.ProgramError, entries []Entry) []facts.Lead {
	var leads []facts.Lead
	for _, clue := range Clues(e.Text) {
		isRepeat := slices.ContainsFunc(leads, func(other facts.Lead) bool { return other.Name == clue.Name })
		if !isRepeat {
			clue.Error = e
			leads = append(leads, withEntries(clue, locate(clue, entries)))
		}
	}
	if !e.Fatal { // nothing could confirm that a setting is to blame
		return leads
	}
	setting, inNamedFile := findSetting(e, entries)
	switch {
	case len(setting.SetIn) == 0:
		return leads
	case inNamedFile: // a line says more than its file
		return append([]facts.Lead{setting}, leads...)
	}
	return append(leads, setting)
}

// withEntries stores no more of an entry than the error has shown already, or than is known to be harmless.
func withEntries(found facts.Lead, entries []Entry) facts.Lead {
	for _, entry := range entries[:min(len(entries), maxEntries)] {
		setting := facts.Setting{Name: entry.displayName(), Value: entry.Value, Source: entry.Document.Source, Line: entry.Line}
		if !strings.Contains(found.Error.Text, entry.Value) {
			setting.Value = redact.Value(strings.TrimPrefix(setting.Name, "--"), entry.Value)
		}
		if entry.IsBare {
			setting.Name = entry.Key
		}
		if entry.IsBare && !strings.Contains(found.Error.Text, entry.Key) {
			setting.Name = redact.Mask
		}
		setting.Value = redact.Line(setting.Value)
		if entry.Document.NoLines {
			setting.Line = 0
		}
		found.SetIn = append(found.SetIn, setting)
		found.Outdated = found.Outdated || entry.Document.Changed.After(found.Error.Time) && !found.Error.Time.IsZero()
	}
	return found
}

func (e Entry) displayName() string {
	if e.IsFlag {
		return "--" + redact.Name(e.Key)
	}
	// A key of one plain word, such as "memory" or "path", says little without the one above it.
	if len(e.Parents) > 0 && len(wordsOfName(e.Key)) == 1 && !strings.ContainsAny(e.Parents[len(e.Parents)-1], ". ") {
		if parent := e.Parents[len(e.Parents)-1]; parent != "" {
			return redact.Name(parent) + "." + redact.Name(e.Key)
		}
	}
	return redact.Name(e.Key)
}

// locate returns the entries that set what a clue names.
func locate(clue facts.Lead, entries []Entry) []Entry {
	host, port, _ := net.SplitHostPort(clue.Name)
	switch clue.Kind {
	case facts.LeadFile:
		return firstFound(entries, isPath(clue.Name), isDirectoryOf(clue.Name))
	case facts.LeadProgram:
		return firstFound(entries, isPath(clue.Name), isShim(clue.Name))
	case facts.LeadHost:
		return firstFound(entries, hasHost(clue.Name))
	case facts.LeadAddress:
		return firstFound(entries, isAddress(clue.Name))
	case facts.LeadListen:
		if clue.Problem == NotAssigned {
			return firstFound(entries, isAddress(clue.Name), hasHost(host))
		}
		return firstFound(entries, isAddress(clue.Name), hasPort(port))
	case facts.LeadCertificate:
		return withTLSFiles(firstFound(entries, isAddress(clue.Name)), entries, clue.Problem)
	default:
		return nil
	}
}

// firstFound returns the entries with a part that passes the first of the tests that any passes.
func firstFound(entries []Entry, tests ...func(part string) bool) []Entry {
	for _, test := range tests {
		var found []Entry
		for _, entry := range entries {
			if slices.ContainsFunc(entry.parts(), test) {
				found = append(found, entry)
			}
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func isPath(path string) func(string) bool {
	return func(part string) bool {
		return filepath.Clean(strings.TrimPrefix(part, "unix://")) == filepath.Clean(path)
	}
}

// isDirectoryOf accepts the directory of a file, and a path that the program failed to create a parent of.
func isDirectoryOf(path string) func(string) bool {
	return func(part string) bool {
		part = filepath.Clean(part)
		return part != "/" && (part == filepath.Dir(path) || strings.HasPrefix(part, path+"/"))
	}
}

// isShim accepts the runtime type io.containerd.NAME.VERSION, from which containerd derives a program's name.
func isShim(program string) func(string) bool {
	return func(part string) bool {
		name, isType := strings.CutPrefix(part, "io.containerd.")
		return isType && program == "containerd-shim-"+strings.ReplaceAll(name, ".", "-")
	}
}

func isAddress(address string) func(string) bool {
	return func(part string) bool { return hostPort(part) == address }
}

func hasHost(name string) func(string) bool {
	return func(part string) bool {
		host, _, _ := net.SplitHostPort(hostPort(part))
		registry, _, _ := strings.Cut(part, "/")
		return name != "" && (host == name || registry == name)
	}
}

func hasPort(number string) func(string) bool {
	return func(part string) bool { return part == number || strings.HasSuffix(part, ":"+number) }
}

// withTLSFiles puts the file that goes with a server before it, such as --etcd-cafile before --etcd-servers.
// A "remote error" comes from a server that rejects the client's certificate; any other is about the CA.
func withTLSFiles(servers, entries []Entry, problem string) []Entry {
	if len(servers) == 0 || !containsAny(problem, "unknown authority", "remote error") {
		return servers
	}
	wanted := []string{"cafile", "ca-file", "certificate-authority"}
	if strings.HasPrefix(problem, "remote error") {
		wanted = []string{"certfile", "cert-file", "client-certificate"}
	}
	server := servers[0]
	prefix := ""
	if server.IsFlag {
		prefix, _, _ = strings.Cut(server.Key, "-")
	}
	var files []Entry
	for _, entry := range entries {
		if entry.Document == server.Document && strings.HasPrefix(entry.Key, prefix) && containsAny(entry.Key, wanted...) {
			files = append(files, entry)
		}
	}
	return append(files, servers...)
}
