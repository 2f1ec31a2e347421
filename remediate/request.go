package remediate

import (
	"fmt"
	"reflect"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/finding/remedy"
)

// selectFindings returns the findings that a request asks to fix, causes first.
func selectFindings(request fix.Request, now observation, firstRound bool) []finding.Finding {
	var selected []finding.Finding
	for _, f := range now.findings {
		if isSelected(request, f) {
			selected = append(selected, f)
		}
	}
	slices.SortStableFunc(selected, func(a, b finding.Finding) int {
		return len(finding.Causes(now.findings, a)) - len(finding.Causes(now.findings, b))
	})
	if !firstRound {
		return selected
	}
	for _, f := range flagFixes(request, now) {
		// The names of --add-san are the user's own, so a finding about other names does not cover them.
		if f.ID == checkid.PKISANs || f.ID == checkid.PKIExpiry || !isCovered(f, selected) {
			selected = append(selected, f)
		}
	}
	return selected
}

// isSelected takes an opt-in fix only by its own ID or flag, and leaves symptoms to their causes.
func isSelected(request fix.Request, f finding.Finding) bool {
	switch {
	case f.Remedy == nil:
		return false
	case slices.Contains(request.Names, string(f.ID)):
		return true
	case !f.IsProblem():
		return false
	case request.HasFlag(f.Remedy.Flag):
		return true
	case request.Server != "" && f.ID == checkid.KubeconfigServer: // it overrides the server that the check chose
		return true
	case f.Remedy.OptIn || len(f.CausedBy) > 0:
		return false
	}
	return request.All || f.ID.In(request.Names)
}

// flagFixes returns a passing finding for each flag or name that acts even where no check asks for it.
func flagFixes(request fix.Request, now observation) []finding.Finding {
	snapshot := now.snapshot
	var findings []finding.Finding
	add := func(id checkid.ID, title string, actions ...remedy.Action) {
		findings = append(findings, finding.Finding{ID: id, Status: finding.Pass, Remedy: new(remedy.OptIn(title, actions...))})
	}
	isNamed := func(id checkid.ID) bool { return slices.Contains(request.Names, string(id)) }
	if isNamed(checkid.PKIExpiry) && request.Force && snapshot.Node.Initialized() {
		add(checkid.PKIExpiry, "Renew every certificate now", remedy.RenewAll{})
	}
	// A problem without a fix must still end in an error.
	isNamedAndQuiet := func(id checkid.ID) bool {
		_, isOpen := now.unresolved(id, "")
		return isNamed(id) && !isOpen
	}
	if isNamedAndQuiet(checkid.PKIFiles) && snapshot.Node.Role == facts.RoleControlPlane {
		add(checkid.PKIFiles, "Rebuild the certificates that no component reads", remedy.RebuildPKI{})
	}
	if isNamedAndQuiet(checkid.KubeletConfig) && snapshot.Node.InCluster() {
		add(checkid.KubeletConfig, "Rebuild the kubelet's files", remedy.RebuildKubeletFiles{})
	}
	if request.Taints {
		add(checkid.TaintControlPlane, "Clear kubeadm's taints", remedy.ClearRoleTaints{})
	}
	if request.Nameserver != "" {
		add(checkid.DNSResolver, "Set the machine's nameserver", remedy.SetNameserver{})
	}
	if request.Address != "" {
		add(checkid.NetworkAddress, "Move the control plane to its new address", remedy.MoveAddress{})
	}
	if request.SANs != nil {
		add(checkid.PKISANs, "Add names to the API server's certificate", remedy.AddSANs{Names: request.SANs})
	}
	if request.Server != "" && snapshot.Node.Role == facts.RoleWorker {
		add(checkid.KubeconfigServer, "Point the kubelet at another API server", remedy.SetServer{Consumer: facts.KubeletName})
	}
	return findings
}

// isCovered reports whether a selected finding is of the same check, or has the same actions.
func isCovered(f finding.Finding, selected []finding.Finding) bool {
	return slices.ContainsFunc(selected, func(other finding.Finding) bool {
		return other.ID == f.ID || reflect.DeepEqual(other.Remedy.Actions, f.Remedy.Actions)
	})
}

// triedRemedies keeps a later round from repeating a fix that did not help. A finding that comes
// back with another remedy, such as a restart after an edit, is tried again.
type triedRemedies map[triedKey]bool

type triedKey struct {
	id      checkid.ID
	subject string
	action  string // empty for the finding itself
}

func (t triedRemedies) add(findings []finding.Finding) {
	for _, f := range findings {
		for _, key := range triedKeys(f) {
			t[key] = true
		}
	}
}

func (t triedRemedies) has(f finding.Finding) bool {
	return !slices.ContainsFunc(triedKeys(f), func(key triedKey) bool { return !t[key] })
}

func triedKeys(f finding.Finding) []triedKey {
	keys := []triedKey{{id: f.ID, subject: f.Subject}}
	for _, action := range f.Remedy.Actions {
		keys = append(keys, triedKey{id: f.ID, subject: f.Subject, action: actionKey(action)})
	}
	return keys
}

// actionKey tells actions apart by their fields only where those name what is changed. The fields
// of others, such as a unit's PID or a line number, may differ in every snapshot, and the rounds
// would never end.
func actionKey(action remedy.Action) string {
	switch action.(type) {
	case remedy.SetKubelet, remedy.SetContainerd, remedy.SetServer, remedy.AddMount, remedy.MoveAside,
		remedy.RestartUnit, remedy.RestartPod, remedy.Uncordon, remedy.RebuildManifest:
		return fmt.Sprintf("%#v", action)
	}
	return fmt.Sprintf("%T", action)
}
