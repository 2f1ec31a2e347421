package checks

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// This file has the causes that no single node can see, because the symptom is on one node and the cause on another.

// withCrossNodeHints notes what the functions below need to know, while the node's snapshot is still at hand.
func withCrossNodeHints(f finding.Finding, member *check.Member, v *check.View) finding.Finding {
	if f.Status != finding.Fail {
		return f
	}
	// The node has found by itself that its address is wrong, so a second finding would repeat that.
	if f.ID == checkid.KubeletNodeIP {
		member.DuplicateNodeIP = nil
	}
	if server := v.Cluster.AttemptedServer; server != "" && f.ID == checkid.APIReachable {
		return f.WithAliases(check.DialedServerAlias(server))
	}
	return f
}

// suspectControlPlanes makes each finding about a server that cannot be reached suspect the control plane nodes
// behind that server. It suspects all of them, since a load balancer may hand a connection to the broken one.
func suspectControlPlanes(findings []finding.Finding, members []*check.Member) {
	for i, f := range findings {
		if !isAboutRemoteServer(f) {
			continue
		}
		for _, member := range members {
			if !dialed(f, member) {
				continue
			}
			port := check.ParseURL(member.Servers[0]).Port()
			findings[i] = findings[i].Because(finding.On(member.Name,
				check.NotRunning(facts.APIServer),
				finding.About(port, checkid.FirewallPorts),
				finding.About(f.Subject, checkid.APIEndpoint),
			))
			// Requests hang as soon as etcd is gone, before the API server fails its health check.
			if f.Status == finding.Unknown {
				findings[i] = findings[i].Because(finding.On(member.Name, check.NotRunning(facts.EtcdServer)))
			}
		}
	}
}

// suspectOwnAPIServers explains a NotReady control plane that only other nodes could see, since its API server is down.
func suspectOwnAPIServers(findings []finding.Finding, members []*check.Member) {
	for _, member := range members {
		if !member.KubeletUsesOwnAPIServer {
			continue
		}
		for i, f := range findings {
			if slices.Contains(f.Aliases, check.UnreachableNodeAlias(member.Name)) {
				findings[i] = f.Because(finding.On(member.Name, check.NotRunning(facts.APIServer)))
			}
		}
	}
}

func isAboutRemoteServer(f finding.Finding) bool {
	return f.ID == checkid.APIEndpoint ||
		f.ID == checkid.APIReachable ||
		slices.Contains(f.Aliases, check.AliasRemoteAPIServer)
}

// dialed reports whether a finding is about a URL that leads to the member's API server.
func dialed(f finding.Finding, member *check.Member) bool {
	return slices.ContainsFunc(member.Servers, func(server string) bool {
		return server == f.Subject || slices.Contains(f.Aliases, check.DialedServerAlias(server))
	})
}

// addDuplicateNodeIPs adds, for each InternalIP that several Nodes report, a failure on the nodes that should not
// use it. The failure replaces that node's own warning about the address.
func addDuplicateNodeIPs(findings []finding.Finding, members []*check.Member) []finding.Finding {
	duplicates := check.Filter(findings, func(f finding.Finding) bool {
		return f.ID == checkid.NodeIdentity && f.IsProblem()
	})
	for _, duplicate := range duplicates {
		for _, member := range members {
			if member.DuplicateNodeIP == nil || member.DuplicateNodeIP[0].Subject != duplicate.Subject {
				continue
			}
			failure := member.DuplicateNodeIP[0]
			failure.ID = checkid.KubeletNodeIP
			failure.Node = member.Name
			failure.Nodes = []string{member.Name}
			findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
				return f.Ref() == failure.Ref() && f.Status == finding.Warn
			})
			findings = append(findings, failure)
		}
	}
	return findings
}
