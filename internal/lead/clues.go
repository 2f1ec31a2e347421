package lead

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kdoctor/internal/facts"
)

// The words of errors that the checks tell apart.
const (
	NoSuchFile   = "no such file or directory"
	NotInPath    = "executable file not found"
	AddressInUse = "address already in use"
	NotPermitted = "permission denied"
	NotAssigned  = "cannot assign requested address"
)

const (
	pathPattern  = `/[\w.@+~-][\w./@+~-]*`
	errnoPattern = NoSuchFile + `|permission denied|is a directory|not a directory|read-only file system|` +
		`no space left on device|operation not permitted|too many levels of symbolic links|input/output error|` +
		`exec format error|file exists|device or resource busy|text file busy|too many open files|cannot allocate memory`
	addressPattern = `(?:\[[\w:.%]*\]|[\w.-]*):\d+`
)

// patterns match the errors of Go's standard library and of Kubernetes' shared packages, which is why a few of
// them serve for every component.
type patterns struct {
	forbidden, program, shim, lookup, certificate, server, errno, notADirectory, path, dial, listen *regexp.Regexp

	podAddresses *regexp.Regexp
}

// compiled is lazy, since a healthy node has no error to follow.
var compiled = sync.OnceValue(func() patterns {
	return patterns{
		forbidden: regexp.MustCompile(`(?:"([^" ]+)" )?is forbidden: User "([^"]+)" cannot (\w+) resource "([^"]+)" ` +
			`in API group "([^"]*)"(?: in the namespace "([^"]+)")?`),
		program: regexp.MustCompile(`(?:fork/exec|exec:?) "?([\w./@+-]+)"?: (?:stat [^ ]+: )?(` + errnoPattern + `|` + NotInPath + `)`),
		shim:    regexp.MustCompile(`binary not installed "([^"]+)"`),
		lookup:  regexp.MustCompile(`lookup ([\w.-]+)(?: on [^ ]+)?: `),
		certificate: regexp.MustCompile(`x509: [^"]+|remote error: tls: [\w ]*certificate[\w ]*|` +
			`first record does not look like a TLS handshake|server gave HTTP response to HTTPS client`),
		server:        regexp.MustCompile(`https://[\w.:\[\]-]+|Addr: "` + addressPattern),
		errno:         regexp.MustCompile(`(` + pathPattern + `)"?: (?:connect: )?(` + errnoPattern + `)`),
		notADirectory: regexp.MustCompile(`(` + pathPattern + `) (is not a (?:directory|file|socket file))`),
		path:          regexp.MustCompile(`(?:^|[ "'(=\[])(` + pathPattern + `)`),
		dial:          regexp.MustCompile(`dial tcp[46]? (` + addressPattern + `): (?:connect: )?([\w/ ]+)`),
		listen:        regexp.MustCompile(`listen (?:tcp|udp)[46]? (` + addressPattern + `): (?:bind: )?([\w/ ]+)`),

		podAddresses: regexp.MustCompile(`no IP addresses available in (?:range set|network): ([\w.:,-]+)`),
	}
})

// Clues returns what an error names, the most telling first. Only Kind, Name, Problem and Request are set.
func Clues(text string) []facts.Lead {
	// An error may have been quoted several times on its way into a log.
	text = strings.ReplaceAll(text, `\`, "")
	p := compiled()
	return slices.Concat(
		deniedRequests(p.forbidden, text),
		named(facts.LeadPodAddresses, p.podAddresses, text),
		named(facts.LeadProgram, p.program, text),
		missingShims(p.shim, text),
		named(facts.LeadHost, p.lookup, text),
		certificates(p, text),
		named(facts.LeadFile, p.errno, text),
		named(facts.LeadFile, p.notADirectory, text),
		named(facts.LeadListen, p.listen, text),
		named(facts.LeadAddress, p.dial, text),
		named(facts.LeadFile, p.path, text),
	)
}

// named makes a clue of each match, whose groups are the name and perhaps the problem. The last comes first, since Go
// wraps an error by putting words before it.
func named(kind facts.LeadKind, pattern *regexp.Regexp, text string) []facts.Lead {
	var clues []facts.Lead
	for _, match := range slices.Backward(pattern.FindAllStringSubmatch(text, -1)) {
		clue := facts.Lead{Kind: kind, Name: strings.TrimRight(match[1], ".")}
		if len(match) > 2 {
			clue.Problem = strings.TrimSpace(match[2])
		}
		clues = append(clues, clue)
	}
	return clues
}

func missingShims(pattern *regexp.Regexp, text string) []facts.Lead {
	clues := named(facts.LeadProgram, pattern, text)
	for i := range clues {
		clues[i].Problem = NotInPath
	}
	return clues
}

func deniedRequests(pattern *regexp.Regexp, text string) []facts.Lead {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	request := facts.DeniedAccess{
		Name:      match[1],
		User:      match[2],
		Verb:      match[3],
		Resource:  match[4],
		Group:     match[5],
		Namespace: match[6],
	}
	// RBAC decides for neither: the one lacks credentials, and the other is up to the Node authorizer.
	if request.User == "system:anonymous" || strings.HasPrefix(request.User, "system:node:") {
		return nil
	}
	return []facts.Lead{{Kind: facts.LeadPermission, Name: request.User + " " + request.Resource, Request: &request}}
}

// certificates names the server with which a TLS handshake failed.
func certificates(p patterns, text string) []facts.Lead {
	problem := p.certificate.FindString(text)
	server := strings.TrimPrefix(p.server.FindString(text), `Addr: "`)
	if problem == "" || server == "" {
		return nil
	}
	return []facts.Lead{{Kind: facts.LeadCertificate, Name: hostPort(server), Problem: problem}}
}

// hostPort returns the address that a URL leads to. Any other text stays as it is.
func hostPort(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" {
		return text
	}
	if parsed.Port() != "" {
		return parsed.Host
	}
	if parsed.Scheme == "http" {
		return net.JoinHostPort(parsed.Hostname(), "80")
	}
	return net.JoinHostPort(parsed.Hostname(), "443")
}

// IsInImage reports whether a lead is a container's own command, on which runc reports.
func IsInImage(found facts.Lead) bool {
	return found.Kind == facts.LeadProgram && strings.Contains(found.Error.Text, "container process")
}
