package check

import (
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// Check is one question about a node or its cluster, with the text that explains it.
type Check struct {
	ID          checkid.ID
	Title       string // the healthy condition
	Description string // what goes wrong otherwise
	Method      string
	ManualFix   string

	Needs   need
	Run     func(*View) []finding.Finding
	Compare func([]*Member) []finding.Finding // instead of run, for a check between nodes
}

// need is what must be there for a check to apply.
type need int

const (
	NeedsLive need = 1 << iota
	NeedsInitialized
	NeedsControlPlane
	NeedsUninitialized
	NeedsAPI
	ClusterWide = NeedsAPI | 1<<8 // and the answer is the same from every node
)

func (c Check) Evaluate(v *View) (findings []finding.Finding) {
	defer func() {
		if problem := recover(); problem != nil {
			findings = Single(Unknown("", "The check crashed: %v", problem).Advise("This is a bug in kdoctor. Please report it with the output of `kdoctor snapshot`."))
		}
	}()
	if reason, applies := c.Applies(v); !applies {
		return Single(reason)
	}
	findings = OrDefault(c.Run(v), Pass("", "%s", c.Title))
	// Nobody has said that this machine is to become a node, so what it lacks breaks nothing.
	bystander := v.Node.Stage == facts.StageNotANode && v.Intent == facts.Intent{} && c.Needs&NeedsAPI == 0 && c.ID != checkid.APIReachable
	for i := range findings {
		if bystander && findings[i].Status == finding.Fail {
			findings[i].Status = finding.Warn
		}
	}
	return findings
}

func (c Check) Applies(v *View) (otherwise finding.Finding, applies bool) {
	access := v.Cluster.Access
	switch {
	case c.Compare != nil:
		return Skip("", "Needs --nodes or --all-nodes"), false
	case c.Needs&(NeedsLive|NeedsAPI) != 0 && !v.Live():
		return Skip("", "Needs a running machine"), false
	case c.Needs&NeedsUninitialized != 0 && v.Node.Initialized():
		return Skip("", "This machine is already a node"), false
	case c.Needs&(NeedsInitialized|NeedsControlPlane) != 0 && !v.Node.Initialized(), c.Needs&NeedsAPI != 0 && access.State == facts.NotCollected && !v.Node.Initialized():
		return Skip("", "Neither kubeadm init nor join has run here"), false
	case c.Needs&NeedsControlPlane != 0 && v.Node.Role != facts.RoleControlPlane:
		return Skip("", "This node is no control plane"), false
	case c.Needs&NeedsAPI != 0 && v.ApiOffLimits():
		return Skip("", "The API server is on another machine, and --no-network is set"), false
	case c.Needs&NeedsAPI != 0 && !access.OK():
		return Unknown("", "Needs the API server").Because(finding.Any(checkid.APIReachable)), false
	}
	return otherwise, true
}

// Explanation returns the check's text as paragraphs under headings.
func (c Check) Explanation() [][2]string {
	var sections [][2]string
	for _, section := range [][2]string{{"What it means", c.Description}, {"How it is proved", c.Method}, {"By hand", c.ManualFix}} {
		sections = append(sections, [2]string{section[0], strings.Join(strings.Fields(section[1]), " ")})
	}
	return sections
}
