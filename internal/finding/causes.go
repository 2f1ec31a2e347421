package finding

import "slices"

// Causes returns the linked findings that cause the symptoms, directly or not, the nearest first.
func Causes(all []Finding, symptoms ...Finding) []Finding {
	var found []Finding
	seen := map[Ref]bool{}
	for pending := slices.Clone(symptoms); len(pending) > 0; pending = pending[1:] {
		for _, ref := range pending[0].CausedBy {
			// A check may also report a pass for the same subject, which is not the cause.
			i := slices.IndexFunc(all, func(f Finding) bool { return f.Ref() == ref && f.Status != Pass })
			if i < 0 || seen[ref] {
				continue
			}
			seen[ref] = true
			found = append(found, all[i])
			pending = append(pending, all[i])
		}
	}
	return found
}

// Symptoms returns the linked findings that the causes explain, directly or not, the nearest first.
func Symptoms(all []Finding, causes ...Finding) []Finding {
	var found []Finding
	seen := make([]bool, len(all))
	for pending := slices.Clone(causes); len(pending) > 0; pending = pending[1:] {
		cause := pending[0].Ref()
		for i, f := range all {
			if seen[i] || !slices.Contains(f.CausedBy, cause) {
				continue
			}
			seen[i] = true
			found = append(found, f)
			pending = append(pending, f)
		}
	}
	return found
}
