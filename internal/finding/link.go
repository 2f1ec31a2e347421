package finding

import "slices"

// Link fills CausedBy. A suspect becomes a cause if it fails; what is unknown may also be blocked
// by another unknown. Only the nearest causes are kept, and no link closes a circle.
func Link(findings []Finding) {
	g := graph{findings: findings, causes: make([][]int, len(findings))}
	index := map[Ref][]int{}
	for i, f := range findings {
		if f.Status != Fail && f.Status != Unknown {
			continue
		}
		for _, subject := range slices.Compact(slices.Concat([]string{"", f.Subject}, f.Aliases)) {
			key := Ref{ID: f.ID, Subject: subject, Node: f.Node}
			if f.Shared {
				key.Node = ""
			}
			index[key] = append(index[key], i)
		}
	}
	for i, f := range findings {
		if f.Status == Pass || f.Status == Skip {
			continue
		}
		for _, suspect := range f.Suspects {
			local, shared := suspect, suspect
			if shared.Node = ""; local.Node == "" {
				local.Node = f.Node
			}
			for _, j := range slices.Concat(index[local], index[shared]) {
				if (findings[j].Status == Fail || f.Status == Unknown) && !slices.Contains(g.causes[i], j) && !g.reaches(j, i) {
					g.causes[i] = append(g.causes[i], j)
				}
			}
		}
	}
	g.downgradeTransient()
	for i := range findings {
		findings[i].CausedBy = []Ref{}
		for _, j := range g.nearest(i) {
			findings[i].CausedBy = append(findings[i].CausedBy, findings[j].Ref())
		}
	}
}

type graph struct {
	findings []Finding
	causes   [][]int
}

func (g graph) reaches(from, to int) bool { return from == to || g.ancestors(from)[to] }

func (g graph) ancestors(of ...int) map[int]bool {
	seen := map[int]bool{}
	for pending := slices.Clone(of); len(pending) > 0; pending = pending[1:] {
		for _, cause := range g.causes[pending[0]] {
			if !seen[cause] {
				seen[cause], pending = true, append(pending, cause)
			}
		}
	}
	return seen
}

func (g graph) nearest(i int) []int {
	farther := g.ancestors(g.causes[i]...)
	return slices.DeleteFunc(slices.Sorted(slices.Values(g.causes[i])), func(j int) bool { return farther[j] })
}

// downgradeTransient turns what fails only because something is still starting into a warning, and
// what it blocks into a skip.
func (g graph) downgradeTransient() {
	decided := make([]bool, len(g.findings))
	var excused func(i int) bool
	excused = func(i int) bool {
		f := &g.findings[i]
		if decided[i] {
			return f.Starting
		}
		decided[i] = true
		if lasting := slices.DeleteFunc(slices.Clone(g.causes[i]), excused); len(lasting) > 0 {
			g.causes[i], f.Starting = lasting, false
			return false
		}
		if f.Starting = f.Starting || len(g.causes[i]) > 0; !f.Starting {
			return false
		}
		if f.Status, f.Remedy = map[Status]Status{Fail: Warn, Warn: Warn, Unknown: Skip}[f.Status], nil; len(g.causes[i]) == 0 {
			f.Advice = "This is normal just after a start. Check again in a minute, or use --wait."
		}
		return true
	}
	for i := range g.findings {
		excused(i)
	}
}

// Causes returns the findings that cause the symptoms, directly or not.
func Causes(all []Finding, symptoms ...Finding) []Finding {
	var found []Finding
	seen := map[Ref]bool{}
	for pending := slices.Clone(symptoms); len(pending) > 0; pending = pending[1:] {
		for _, ref := range pending[0].CausedBy {
			if i := slices.IndexFunc(all, func(f Finding) bool { return f.Ref() == ref && f.Status != Pass }); i >= 0 && !seen[ref] {
				seen[ref], found, pending = true, append(found, all[i]), append(pending, all[i])
			}
		}
	}
	return found
}

// Symptoms returns the findings that the causes explain, directly or not.
func Symptoms(all []Finding, causes ...Finding) []Finding {
	var found []Finding
	seen := make([]bool, len(all))
	for pending := slices.Clone(causes); len(pending) > 0; pending = pending[1:] {
		for i, f := range all {
			if !seen[i] && slices.Contains(f.CausedBy, pending[0].Ref()) {
				seen[i], found, pending = true, append(found, f), append(pending, f)
			}
		}
	}
	return found
}
