package checks

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/controlplane"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// MultiNode judges several nodes together. It keeps of each snapshot only what is compared.
type MultiNode struct {
	members  []*check.Member
	findings []finding.Finding
	quiet    map[string]int // passes and skips, folded as they come
}

// AddUnreachable records a node that could not be examined.
func (f *MultiNode) AddUnreachable(target, reason string) {
	f.members = append(f.members, &check.Member{Target: target, Name: target, Failure: reason})
}

// Add examines one node.
func (f *MultiNode) Add(target string, snapshot *facts.Snapshot) {
	v := check.NewView(snapshot)
	m := describeMember(target, v)
	// A name and an address may lead to one machine, which is no clone of itself. Containers share a boot ID.
	if i := slices.IndexFunc(f.members, func(other *check.Member) bool {
		return m.BootID != "" && other.BootID == m.BootID && other.Name == m.Name && other.MachineID == m.MachineID && other.SourceAddress == m.SourceAddress
	}); i >= 0 {
		f.AddUnreachable(target, "it leads to the same machine as "+f.members[i].Target)
		return
	}
	if slices.ContainsFunc(f.members, func(other *check.Member) bool { return other.Name == m.Name }) {
		v.Label = target + " (" + m.Name + ")"
	}
	f.members = append(f.members, m)
	if f.quiet == nil {
		f.quiet = map[string]int{}
	}
	for _, found := range evaluate(v, check.Filter(All(), func(c check.Check) bool { return c.Compare == nil })) {
		affected := found.Nodes
		if found.Nodes = []string{found.Node}; found.Status == finding.Pass || found.Status == finding.Skip {
			key := string(found.ID) + string(found.Status)
			if i, seen := f.quiet[key]; seen {
				if first := &f.findings[i]; first.Nodes[len(first.Nodes)-1] != found.Node {
					first.Nodes = append(first.Nodes, found.Node)
				}
				continue
			}
			f.quiet[key] = len(f.findings)
		}
		for i := range found.Suspects {
			found.Suspects[i].Node = cmp.Or(found.Suspects[i].Node, found.Node)
		}
		if found.Shared && found.IsProblem() && len(affected) > 0 {
			found.Node, found.Nodes = affected[0], affected
		}
		if found.ID == checkid.KubeletNodeIP && found.Status == finding.Fail {
			m.DuplicateNodeIP = nil
		}
		f.findings = append(f.findings, found)
	}
}

// Run links symptoms to causes across the nodes, and shows a finding that several share once.
func (f *MultiNode) Run(selection Options) []finding.Finding {
	findings := f.withOneViewOfTheCluster()
	for i, found := range findings {
		// A balancer may hand any one connection to the control plane that is broken.
		dialled := func(server string) bool {
			return server == found.Subject || found.ID == checkid.APIReachable && len(found.Evidence) > 0 && strings.HasPrefix(found.Evidence[0].Detail, server+" ")
		}
		if slices.Contains(found.Aliases, controlplane.Elsewhere) || found.ID == checkid.APIEndpoint || found.ID == checkid.APIReachable {
			for _, m := range check.Filter(f.members, func(m *check.Member) bool { return slices.ContainsFunc(m.Servers, dialled) }) {
				findings[i] = findings[i].Because(finding.On(m.Name, check.NotRunning(facts.APIServer), finding.About(check.ParseURL(m.Servers[0]).Port(), checkid.FirewallPorts), finding.About(found.Subject, checkid.APIEndpoint)))
			}
		}
	}
	for _, twins := range check.Filter(findings, func(found finding.Finding) bool { return found.ID == checkid.NodeIdentity && found.IsProblem() }) {
		for _, m := range check.Filter(f.members, func(m *check.Member) bool {
			return m.DuplicateNodeIP != nil && m.DuplicateNodeIP[0].Subject == twins.Subject
		}) {
			found := check.WithNodes([]string{m.Name}, m.DuplicateNodeIP[0])
			found.ID, found.Node = checkid.KubeletNodeIP, m.Name
			findings = append(slices.DeleteFunc(findings, func(other finding.Finding) bool { return other.Ref() == found.Ref() && other.Status == finding.Warn }), found)
		}
	}
	for _, c := range check.Filter(All(), func(c check.Check) bool { return c.Compare != nil }) {
		for _, found := range check.OrDefault(c.Compare(f.members), check.Pass("", "%s", c.Title)) {
			if found.ID, found.Shared = c.ID, true; len(found.Nodes) == 0 {
				found.Nodes = []string{f.members[0].Name}
			}
			found.Node = found.Nodes[0]
			findings = append(findings, found)
		}
	}
	return selection.narrow(fold(Options{Skip: selection.Skip, Accepted: selection.Accepted}.finalize(findings)))
}

// withOneViewOfTheCluster merges what several nodes say about the same part of the cluster.
func (f *MultiNode) withOneViewOfTheCluster() []finding.Finding {
	var merged []finding.Finding
	index, names := map[[2]string]int{}, map[string]bool{}
	for _, m := range f.members {
		names[m.Name] = true
	}
	for _, found := range f.findings {
		key := [2]string{string(found.ID), found.Subject}
		i, seen := index[key]
		switch {
		case !found.Shared || !found.IsProblem():
			merged = append(merged, found)
			continue
		case !seen:
			i, merged = len(merged), append(merged, found)
			index[key] = i
		case found.Subject == found.Node && found.ID == checkid.NodeReady || found.Status == finding.Fail && merged[i].Status != finding.Fail: // a node knows best about itself
			merged[i] = found.Because(merged[i].Suspects)
		default:
			merged[i].Suspects = append(merged[i].Suspects, found.Suspects...)
		}
		if names[found.Subject] {
			merged[i].Node, merged[i].Nodes = found.Subject, []string{found.Subject}
		}
	}
	return merged
}

func fold(findings []finding.Finding) []finding.Finding {
	type likeness struct {
		id               checkid.ID
		subject, summary string
		status           finding.Status
		root             bool
	}
	var folded []finding.Finding
	first, stands := map[likeness]int{}, map[finding.Ref]finding.Ref{}
	for _, f := range findings {
		key := likeness{f.ID, f.Subject, f.Summary, f.Status, len(f.CausedBy) == 0}
		i, seen := first[key]
		if !seen {
			i, folded = len(folded), append(folded, f)
			first[key] = i
		} else {
			folded[i].Nodes, folded[i].CausedBy = append(folded[i].Nodes, f.Nodes...), append(folded[i].CausedBy, f.CausedBy...)
		}
		stands[f.Ref()] = folded[i].Ref()
	}
	for i, f := range folded {
		causes := []finding.Ref{}
		for _, cause := range f.CausedBy {
			if cause = stands[cause]; !slices.Contains(causes, cause) && cause != f.Ref() {
				causes = append(causes, cause)
			}
		}
		folded[i].CausedBy = causes
	}
	return folded
}
