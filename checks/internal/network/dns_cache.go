package network

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// cacheIsSilent reports whether pods are given another server than the Service, and that did not answer.
func cacheIsSilent(v *check.View) bool {
	query := v.DataPath.InsideName
	isService := slices.Contains(v.Cluster.DNSService.Value, query.Server.String())
	return !isService && query.NoAnswer() && query.Result != facts.NoSuchHost
}

func silentCache(v *check.View, setting facts.Setting) finding.Finding {
	query := v.DataPath.InsideName
	hasFallback := len(check.SplitList(setting.Value)) > 1
	// eBPF can lead pods to a cache at an address that the node itself does not reach.
	mayBeRedirected := usesEBPF(v) && !v.Node.Network.Value.Has(query.Server)
	return check.FailIf(!hasFallback && !mayBeRedirected, query.Server.String(),
		"Pods on this node are given the DNS cache %s, which does not answer", query.Server).
		SettingEvidencef(setting, "clusterDNS: %s", setting.Value).
		Evidencef(query.Server.String(), "lookup of kubernetes.default: %s", query.Detail).
		Advise("Start NodeLocal DNSCache on this node. Or set clusterDNS to %s, restart the kubelet and recreate the pods.",
			v.Cluster.DNSService.Value[0]).
		Breaks(capability.PodNameserver).
		StartingIf(v.JustStarted())
}
