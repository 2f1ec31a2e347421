// Package followed has the checks that find a cause by following an error to the thing that it names. They need no
// knowledge of the fault, and speak only for a symptom that no other check explains.
package followed

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/redact"
)

// judge returns the fault that a lead shows, unless the second look found nothing wrong.
type judge func(*check.View, facts.Lead) (f finding.Finding, isFault bool)

func judgeOf(kind facts.LeadKind) judge {
	return map[facts.LeadKind]judge{
		facts.LeadPermission:   judgePermission,
		facts.LeadProgram:      judgeProgram,
		facts.LeadHost:         judgeHost,
		facts.LeadCertificate:  judgeCertificate,
		facts.LeadFile:         judgeFile,
		facts.LeadAddress:      judgeAddress,
		facts.LeadListen:       judgeListener,
		facts.LeadSetting:      judgeSetting,
		facts.LeadPodAddresses: judgePodAddresses,
	}[kind]
}

// following completes a check that reports the leads of some kinds.
func following(c check.Check, kinds ...facts.LeadKind) check.Check {
	c.Needs = check.NeedsLive
	c.Reads = input.Leads
	c.Breaks = []capability.Kind{capability.NamedThings}
	c.Run = func(v *check.View) []finding.Finding {
		var findings []finding.Finding
		for _, report := range v.Reports {
			if lead, f, found := bestLead(v, report.Program); found && slices.Contains(kinds, lead.Kind) {
				findings = addOnce(findings, f.Affects(report.Program))
			}
		}
		return check.OrDefault(findings, check.Skip("", "No error leads to such a fault"))
	}
	return c
}

// addOnce merges the faults of programs that fail over the same thing.
func addOnce(findings []finding.Finding, f finding.Finding) []finding.Finding {
	i := slices.IndexFunc(findings, func(other finding.Finding) bool { return other.Subject == f.Subject })
	if i < 0 {
		return append(findings, f)
	}
	findings[i] = findings[i].Affects(f.Links.Affected...)
	return findings
}

// bestLead returns a program's first fault that has a place to fix it, or else its first fault.
func bestLead(v *check.View, program string) (best facts.Lead, fault finding.Finding, found bool) {
	for _, lead := range v.Leads {
		judge := judgeOf(lead.Kind) // a later release may have more kinds
		if lead.Program != program || lead.Outdated || judge == nil {
			continue
		}
		f, isFault := judge(v, lead)
		hasPlace := len(lead.SetIn) > 0 && !lead.Guessed || lead.Kind == facts.LeadPermission
		if isFault && hasPlace {
			return lead, f, true
		}
		if isFault && !found {
			best, fault, found = lead, f, true
		}
	}
	return best, fault, found
}

// fault starts the finding about a lead, with the lines that set it. The summary follows the program's name.
func fault(v *check.View, lead facts.Lead, format string, args ...any) finding.Finding {
	f := check.Fail(lead.Name, "%s "+format, append([]any{nameOf(v, lead.Program)}, args...)...)
	for _, setting := range lead.SetIn {
		f = f.SettingEvidencef(setting, "%s", written(setting))
	}
	// What is in the API is wrong for every node.
	f.Shared = len(lead.SetIn) > 0 && !isFile(lead.SetIn[0].Source)
	return f
}

// isAboutConnection reports whether an error is that of a client. It quotes the settings and the files of its
// connection, which may well be right, and it may end when the server has started.
func isAboutConnection(lead facts.Lead) bool {
	return check.MentionsAny(lead.Error.Text, capability.ClientErrors()...)
}

func isFile(source string) bool { return strings.HasPrefix(source, "/") }

func written(setting facts.Setting) string {
	switch {
	case setting.Value == "":
		return setting.Name
	case strings.HasPrefix(setting.Name, "--"):
		return setting.Name + "=" + setting.Value
	}
	return setting.Name + ": " + setting.Value
}

// withError ends the evidence with the error that was followed.
func withError(f finding.Finding, lead facts.Lead) finding.Finding {
	return f.WithEvidence(check.ErrorEvidence(lead.Error))
}

// nameOf names a program at the start of a sentence.
func nameOf(v *check.View, program string) string {
	_, workload, isAddon := strings.Cut(program, "/")
	switch {
	case program == facts.RuntimeProgram || program == facts.SandboxProgram:
		return v.RuntimeName()
	case workload == "coredns":
		return "CoreDNS"
	case isAddon:
		return workload
	}
	return check.CapitalizedName(program)
}

// thenApply says what makes the program take up a change to the place that sets a lead.
func thenApply(v *check.View, lead facts.Lead) string {
	if len(lead.SetIn) == 0 {
		return ""
	}
	source := lead.SetIn[0].Source
	object, _, _ := strings.Cut(source, ", ") // an API object is "KIND NAMESPACE/NAME", perhaps with ", KEY"
	kind, object, _ := strings.Cut(object, " ")
	namespace, name, _ := strings.Cut(object, "/")
	edit := fmt.Sprintf("`kubectl -n %s edit %s %s`", redact.Quote(namespace), redact.Quote(strings.ToLower(kind)), redact.Quote(name))
	switch {
	case kind == "ConfigMap":
		return " Use " + edit + ", then delete the pods."
	case !isFile(source):
		return " Use " + edit + "."
	case strings.HasSuffix(source, ".toml") || strings.HasPrefix(source, "/etc/crio/"):
		return " Then restart " + v.RuntimeName() + "."
	case strings.Contains(source, "/systemd/"):
		return " Then run: systemctl daemon-reload && systemctl restart kubelet"
	case slices.Contains(v.Node.Kubelet.Files(), source):
		return " Then run: systemctl restart kubelet"
	}
	return "" // the kubelet retries a static pod, and the runtime rereads a CNI configuration
}
