package finding

import "slices"

// Link fills in CausedBy. A suspect becomes a cause if it fails; an unknown finding may also be caused by another
// unknown. Only the nearest causes are kept. A link that would close a cycle is left out, so the order of the
// findings decides which member of a cycle is the root cause: the last.
//
// Link also downgrades the findings that are only starting, together with their symptoms.
func Link(findings []Finding) {
	g := graph{findings: findings, causes: make([][]int, len(findings))}
	candidates := indexCandidates(findings)
	for i := range findings {
		g.linkSuspects(i, candidates)
	}
	g.downgradeTransient()
	for i := range findings {
		findings[i].CausedBy = []Ref{} // JSON must show [], not null
		for _, cause := range g.nearestCauses(i) {
			findings[i].CausedBy = append(findings[i].CausedBy, findings[cause].Ref())
		}
	}
}

// candidateIndex has the positions of the findings that can be causes, under every Ref that matches them.
type candidateIndex map[Ref][]int

func indexCandidates(findings []Finding) candidateIndex {
	index := candidateIndex{}
	for i, f := range findings {
		if f.Status != Fail && f.Status != Unknown {
			continue
		}
		node := f.Node
		if f.Shared {
			node = "" // a problem in the cluster can explain a symptom on any node
		}
		const anySubject = ""
		subjects := append([]string{anySubject, f.Subject}, f.Aliases...)
		for _, subject := range slices.Compact(subjects) {
			key := Ref{ID: f.ID, Subject: subject, Node: node}
			index[key] = append(index[key], i)
		}
	}
	return index
}

// matching returns the candidates that a symptom's suspect refers to: those on its node, then those in the cluster.
func (index candidateIndex) matching(suspect Ref, symptomNode string) []int {
	if suspect.Node == "" {
		suspect.Node = symptomNode
	}
	inCluster := Ref{ID: suspect.ID, Subject: suspect.Subject}
	return slices.Concat(index[suspect], index[inCluster])
}

// graph has no cycles. It refers to findings by their position.
type graph struct {
	findings []Finding
	causes   [][]int // the direct causes of each finding
}

func (g graph) linkSuspects(i int, candidates candidateIndex) {
	symptom := &g.findings[i]
	if symptom.Status == Pass || symptom.Status == Skip {
		return
	}
	for _, suspect := range symptom.Suspects {
		for _, cause := range candidates.matching(suspect, symptom.Node) {
			// Missing facts can explain other missing facts, but never a problem that was seen.
			explains := g.findings[cause].Status == Fail || symptom.Status == Unknown
			if explains && !slices.Contains(g.causes[i], cause) && !g.wouldCloseCycle(i, cause) {
				g.causes[i] = append(g.causes[i], cause)
			}
		}
	}
}

func (g graph) wouldCloseCycle(symptom, cause int) bool {
	return symptom == cause || g.ancestors(cause)[symptom]
}

// ancestors returns the direct and indirect causes of some findings.
func (g graph) ancestors(of ...int) map[int]bool {
	seen := map[int]bool{}
	for pending := slices.Clone(of); len(pending) > 0; pending = pending[1:] {
		for _, cause := range g.causes[pending[0]] {
			if !seen[cause] {
				seen[cause] = true
				pending = append(pending, cause)
			}
		}
	}
	return seen
}

// nearestCauses returns a finding's causes in order, without those that already explain another of them.
func (g graph) nearestCauses(i int) []int {
	indirect := g.ancestors(g.causes[i]...)
	causes := slices.Sorted(slices.Values(g.causes[i]))
	return slices.DeleteFunc(causes, func(cause int) bool { return indirect[cause] })
}

// downgradeTransient turns what fails only because something is still starting into a warning,
// and what is unknown for that reason into a skip.
func (g graph) downgradeTransient() {
	decided := make([]bool, len(g.findings))
	for i := range g.findings {
		g.decideTransient(i, decided)
	}
}

// decideTransient sets Starting on a finding, after it has done so for its causes.
func (g graph) decideTransient(i int, decided []bool) {
	if decided[i] {
		return
	}
	decided[i] = true
	var lasting []int
	for _, cause := range g.causes[i] {
		g.decideTransient(cause, decided)
		if !g.findings[cause].Starting {
			lasting = append(lasting, cause)
		}
	}

	f := &g.findings[i]
	switch {
	case len(lasting) > 0: // waiting will not help, however recent the start
		g.causes[i] = lasting
		f.Starting = false
	case len(g.causes[i]) > 0: // all its causes are starting
		downgrade(f)
	case f.Starting:
		downgrade(f)
		f.Advice = "This is normal just after a start. Check again in a minute, or use --wait."
	}
}

// downgrade marks a finding as starting. It drops the remedy, since there is nothing to fix yet.
func downgrade(f *Finding) {
	f.Starting = true
	f.Remedy = nil
	if f.Status == Fail {
		f.Status = Warn
	}
	if f.Status == Unknown {
		f.Status = Skip
	}
}
