package checks

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

// This file has the causes that no single node can see, because the symptom is on one node and the cause on another.

// suspectControlPlanes makes each finding about a server that cannot be reached suspect the control plane nodes
// behind that server. It suspects all of them, since a load balancer may hand a connection to the broken one.
func suspectControlPlanes(findings []finding.Finding, members []*check.Member) {
	for i, f := range findings {
		for _, member := range members {
			if f.Links.Server == "" || !slices.Contains(member.Servers, f.Links.Server) {
				continue
			}
			port := check.ParseURL(member.Servers[0]).Port()
			findings[i] = findings[i].RequiresOn(member.Name,
				capability.Running.Of(facts.APIServer), capability.OpenPort.Of(port), capability.Endpoint.Of(f.Links.Server))
			// Requests hang as soon as etcd is gone, before the API server fails its health check.
			if f.Status == finding.Unknown {
				findings[i] = findings[i].RequiresOn(member.Name, capability.Running.Of(facts.EtcdServer))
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
			if f.Subject == member.Name && slices.Contains(f.Links.Broken, capability.Heartbeat) {
				findings[i] = f.RequiresOn(member.Name, capability.Running.Of(facts.APIServer))
			}
		}
	}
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
			failure := member.DuplicateNodeIP[0].Breaks(capability.NodeIP)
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
