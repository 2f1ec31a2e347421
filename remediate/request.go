package remediate

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// Request is what the user chose.
type Request struct {
	Names                       []string // IDs or groups
	All, Taints, Force          bool
	Server, Nameserver, Address string
	SANs                        []string
}

// String returns the request as arguments of kdoctor fix.
func (r Request) String() string {
	words := slices.Clone(r.Names)
	for _, flag := range []struct {
		set   bool
		words string
	}{
		{r.All, "--all"}, {r.Taints, "--taints"}, {r.Force, "--force"}, {r.Server != "", "--server " + r.Server},
		{r.Nameserver != "", "--nameserver " + r.Nameserver}, {r.Address != "", "--address " + r.Address}, {r.SANs != nil, "--add-san " + strings.Join(r.SANs, ",")},
	} {
		if flag.set {
			words = append(words, flag.words)
		}
	}
	return strings.Join(words, " ")
}

// Empty reports whether nothing was chosen.
func (r Request) Empty() bool {
	r.Force = false
	return r.String() == ""
}

// gives reports whether the request has a remedy's flag.
func (r Request) gives(flag string) bool {
	name, _, _ := strings.Cut(flag, " ")
	return name != "" && slices.Contains(strings.Fields(r.String()), name)
}

// wants takes choices only by their own ID or flag, and leaves symptoms to their causes.
func (r Request) wants(f finding.Finding) bool {
	switch fix := f.Remedy; {
	case fix == nil:
		return false
	case slices.Contains(r.Names, string(f.ID)):
		return true
	case !f.IsProblem():
		return false
	case r.gives(fix.Flag) || r.Server != "" && f.ID == checkid.KubeconfigServer:
		return true
	default:
		return !fix.OptIn && len(f.CausedBy) == 0 && (r.All || f.ID.In(r.Names))
	}
}

// choose returns the findings to mend, causes first. A flag also acts where no finding asks for it.
func (r Request) choose(snapshot *facts.Snapshot, findings []finding.Finding, firstRound bool) []finding.Finding {
	chosen := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return !r.wants(f) })
	slices.SortStableFunc(chosen, func(a, b finding.Finding) int {
		return len(finding.Causes(findings, a)) - len(finding.Causes(findings, b))
	})
	unasked := func(given bool, id checkid.ID, title string, action remedy.Action) {
		if given && firstRound && !slices.ContainsFunc(chosen, func(f finding.Finding) bool { return f.ID == id && id != checkid.PKISANs || f.Remedy.Title == title }) {
			chosen = append(chosen, finding.Finding{ID: id, Status: finding.Pass, Remedy: new(remedy.OptIn(title, action))})
		}
	}
	unasked(r.Taints, checkid.TaintControlPlane, "Clear kubeadm's taints", remedy.ClearRoleTaints{})
	unasked(r.Nameserver != "", checkid.DNSResolver, "Set the machine's nameserver", remedy.SetNameserver{})
	unasked(r.Address != "", checkid.NetworkAddress, "Move the control plane to its new address", remedy.MoveAddress{})
	unasked(r.SANs != nil, checkid.PKISANs, "Add names to the API server's certificate", remedy.AddSANs{Names: r.SANs})
	unasked(r.Server != "" && snapshot.Node.Role == facts.RoleWorker, checkid.KubeconfigServer, "Point the kubelet at another API server", remedy.SetServer{Consumer: facts.KubeletName})
	return chosen
}
