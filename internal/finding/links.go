package finding

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/internal/finding/capability"
)

// Links is what Link needs to know about a finding.
type Links struct {
	// As a cause.
	Broken   []capability.Kind // each for the subject, and for all of Affected
	Affected []string
	Signs    []string // in lower case, what the error of a program that it breaks says

	// LastResort explains only a failure that nothing else does, and is skipped if there is none.
	// Unless it is Definite, it does not explain one that is still starting either.
	LastResort bool
	Definite   bool

	// As a symptom.
	Symptom  bool // it says that something does not work, but not why
	Required []capability.Capability
	Suspects []Ref  // for the few causes that no capability stands for
	Fatal    string // the error with which the program gave up
	Server   string // the URL of an API server that failed it, which may be on another machine
}

// Breaks says what does not work because of the finding, beyond what its check declares.
func (f Finding) Breaks(kinds ...capability.Kind) Finding {
	f.Links.Broken = slices.Concat(f.Links.Broken, kinds)
	return f
}

// Affects names what the finding breaks its capabilities for, beside its subject: a component, a port, a node.
func (f Finding) Affects(names ...string) Finding {
	f.Links.Affected = slices.Concat(f.Links.Affected, names)
	return f
}

// Requires says what must work on the finding's own node, or in the cluster. Whatever breaks that explains it.
func (f Finding) Requires(specs ...capability.Spec) Finding { return f.RequiresOn("", specs...) }

// RequiresOn is Requires for another node.
func (f Finding) RequiresOn(node string, specs ...capability.Spec) Finding {
	f.Links.Required = slices.Clip(f.Links.Required)
	for _, spec := range specs {
		required := spec.Capability()
		required.Node = node
		f.Links.Required = append(f.Links.Required, required)
	}
	return f
}

// Because names findings that, if they fail, explain this one. Prefer Requires, which lets a new check join in.
func (f Finding) Because(suspects ...[]Ref) Finding {
	f.Links.Suspects = append(slices.Concat(suspects...), f.Links.Suspects...)
	return f
}

// ExplainedLike adds all that would explain another finding.
func (f Finding) ExplainedLike(other Finding) Finding {
	f.Links.Required = slices.Concat(f.Links.Required, other.Links.Required)
	return f.Because(other.Links.Suspects)
}

// AsSymptom marks a failure that does not name its own cause.
func (f Finding) AsSymptom() Finding {
	f.Links.Symptom = true
	return f
}

// AsIdentified takes AsSymptom back, for a failure whose evidence and advice do say what is wrong.
func (f Finding) AsIdentified() Finding {
	f.Links.Symptom = false
	return f
}

// AsLastResort marks a fault that was found by following an error. It is definite if waiting cannot end it.
func (f Finding) AsLastResort(definite bool) Finding {
	f.Links.LastResort = true
	f.Links.Definite = definite
	return f
}

// WithFatalError notes the error with which a program gave up. Then only a fault that this error supports explains
// the finding, since one that merely occurs at the same time is no evidence.
func (f Finding) WithFatalError(text string) Finding {
	f.Links.Fatal = text
	return f
}

// AboutServer notes the API server that could not be used, so that a fault on that server's node can explain it.
func (f Finding) AboutServer(url string) Finding {
	f.Links.Server = url
	return f
}

// PinnedToNode makes the links that mean the finding's own node name it, so that the finding can move to another.
func (f Finding) PinnedToNode() Finding {
	f.Links.Required = slices.Clone(f.Links.Required)
	for i, required := range f.Links.Required {
		f.Links.Required[i].Node = cmp.Or(required.Node, f.Node)
	}
	f.Links.Suspects = slices.Clone(f.Links.Suspects)
	for i, suspect := range f.Links.Suspects {
		f.Links.Suspects[i].Node = cmp.Or(suspect.Node, f.Node)
	}
	return f
}

// isSupportedBy reports whether a program's error points to this fault: it has one of the fault's signs, names one
// of its files, or is among its evidence.
func (f Finding) isSupportedBy(errorText string) bool {
	if capability.Mentions(errorText, f.Links.Signs...) {
		return true
	}
	namesFile := func(path string) bool { return strings.HasPrefix(path, "/") && strings.Contains(errorText, path) }
	return namesFile(f.Subject) || slices.ContainsFunc(f.Evidence, func(evidence Evidence) bool {
		return namesFile(evidence.Source) || evidence.Detail == errorText
	})
}
