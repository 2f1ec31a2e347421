package finding

import (
	"slices"

	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

// Link fills in CausedBy. A failure explains a finding that requires what it breaks, or that names it as a suspect; an
// unknown finding may also be caused by another unknown. Only the nearest causes are kept.
//
// The capabilities have no cycle, but findings can: a kubelet may wait for the API server that it has to start.
// The link that would close one is left out, so that its last finding is the root cause: the API server, here,
// which a fix can restart while the kubelet is down.
//
// Link also downgrades the findings that are only starting, together with their symptoms.
func Link(findings []Finding) {
	g := graph{
		findings:     findings,
		causes:       make([][]int, len(findings)),
		capabilities: capability.NewGraph(),
	}
	g.candidates = indexCandidates(findings, false)
	for i := range findings {
		if !findings[i].Links.LastResort {
			g.linkSymptom(i)
		}
	}
	g.candidates = indexCandidates(findings, true)
	g.linkLastResorts()
	g.downgradeTransient()
	for i := range findings {
		findings[i].CausedBy = []Ref{} // JSON must show [], not null
		for _, cause := range g.nearestCauses(i) {
			findings[i].CausedBy = append(findings[i].CausedBy, findings[cause].Ref())
		}
		findings[i].CauseNotIdentified = findings[i].Links.Symptom && findings[i].IsRootCause()
		if !findings[i].CauseNotIdentified {
			findings[i].RecentErrors = nil
		}
	}
}

// linkLastResorts explains the failures that are still without a cause by what their errors name.
func (g graph) linkLastResorts() {
	used := map[int]bool{}
	for i, f := range g.findings {
		if f.Status != Fail || f.Links.LastResort || len(g.causes[i]) > 0 {
			continue
		}
		g.linkSymptom(i)
		g.causes[i] = slices.DeleteFunc(g.causes[i], func(cause int) bool {
			return f.Starting && !g.findings[cause].Links.Definite
		})
		for _, cause := range g.causes[i] {
			used[cause] = true
		}
	}
	for i, f := range g.findings {
		if f.Links.LastResort && !used[i] {
			g.findings[i] = Finding{ID: f.ID, Subject: f.Subject, Node: f.Node, Nodes: f.Nodes, Shared: f.Shared, Status: Skip}
			g.findings[i].Summary = "An error names " + f.Subject + ", but no failure is left for that to explain"
			g.findings[i].Evidence = []Evidence{}
		}
	}
}

// candidateKey is one way to ask for a cause: by its check, or by what it breaks.
type candidateKey struct {
	id   checkid.ID
	kind capability.Kind
	name string // empty means any
	node string // empty for a problem in the cluster, which can explain a symptom on any node
}

// candidateIndex has the positions of the findings that can be causes, under every key that matches them.
type candidateIndex map[candidateKey][]int

func indexCandidates(findings []Finding, lastResorts bool) candidateIndex {
	index := candidateIndex{}
	for i, f := range findings {
		if f.Status != Fail && f.Status != Unknown || f.Links.LastResort != lastResorts {
			continue
		}
		node := f.Node
		if f.Shared {
			node = ""
		}
		const anyName = ""
		names := append([]string{anyName, f.Subject}, f.Links.Affected...)
		for _, name := range slices.Compact(names) {
			index.add(candidateKey{id: f.ID, name: name, node: node}, i)
			for _, kind := range f.Links.Broken {
				index.add(candidateKey{kind: kind, name: name, node: node}, i)
			}
		}
	}
	return index
}

func (index candidateIndex) add(key candidateKey, i int) { index[key] = append(index[key], i) }

// matching returns the candidates on the key's node, then those in the cluster.
func (index candidateIndex) matching(key candidateKey) []int {
	inCluster := key
	inCluster.node = ""
	return slices.Concat(index[key], index[inCluster])
}

// graph has no cycles. It refers to findings by their position.
type graph struct {
	findings     []Finding
	causes       [][]int // the direct causes of each finding
	candidates   candidateIndex
	capabilities capability.Graph
}

// linkSymptom links a finding to all that breaks what it requires, and to the suspects that it names.
func (g graph) linkSymptom(i int) {
	symptom := g.findings[i]
	if symptom.Status == Pass || symptom.Status == Skip {
		return
	}
	links := symptom.PinnedToNode().Links
	for _, required := range links.Required {
		g.capabilities.Walk(required, links.Fatal, func(c capability.Capability, pointedTo bool) {
			g.linkMatching(i, candidateKey{kind: c.Kind, name: c.Name, node: c.Node}, pointedTo)
		})
	}
	for _, suspect := range links.Suspects {
		g.linkMatching(i, candidateKey{id: suspect.ID, name: suspect.Subject, node: suspect.Node}, false)
	}
}

// linkMatching links a symptom to the candidates under a key. pointedTo says that its error points to all of them.
func (g graph) linkMatching(i int, key candidateKey, pointedTo bool) {
	symptom := &g.findings[i]
	for _, cause := range g.candidates.matching(key) {
		// Missing facts can explain other missing facts, but never a problem that was seen.
		explains := g.findings[cause].Status == Fail || symptom.Status == Unknown
		supported := symptom.Links.Fatal == "" || pointedTo || g.findings[cause].isSupportedBy(symptom.Links.Fatal)
		if explains && supported && !slices.Contains(g.causes[i], cause) && !g.wouldCloseCycle(i, cause) {
			g.causes[i] = append(g.causes[i], cause)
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
