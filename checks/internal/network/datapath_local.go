package network

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/trace"
)

const subjectLocalPods = "local"

// judgeSilentPods returns the finding about pods that do not answer their own node, if the fault is in their own links.
// A rule or a route of the node is left to the other paths, since it may keep out only the port that was tried.
func judgeSilentPods(v *check.View) (finding.Finding, bool) {
	var names []string
	var first facts.PodPath
	var hop trace.Hop
	for _, path := range v.DataPath.SilentPods {
		found := decidingHop(v, facts.PathPod{}, path)
		isAlone := v.DataPath.AnsweringPods > 0 && (found.Reason == trace.Unexplained || found.Reason == trace.NoHost)
		if found.Reason != trace.Link && !isAlone {
			continue
		}
		names = append(names, path.Pod.Namespace+"/"+path.Pod.Name)
		if hop.Reason != trace.Link {
			first, hop = path, found
		}
	}
	if len(names) == 0 {
		return finding.Finding{}, false
	}
	slices.Sort(names)
	f := check.FailIf(isCause(hop) || sourceIsCutOff(v), subjectLocalPods,
		"%s cannot reach %s of its own: %s", v.Node.Name, check.CountOf(len(names), "pod"), check.JoinNames(names)).
		Evidencef("from "+v.Node.Name, "TCP %s: %s", first.To, first.Attempt.Detail).
		Evidencef("the packet", "%s", hop.Summary).
		WithEvidence(hop.Evidence...).
		Advise("%s", adviceOf(hop))
	if !isCause(hop) {
		f = f.AsSymptom().Advise("Its other pods answer, so look at the link %s, or recreate the pod.", first.HostLink)
	}
	return f.Requires(capability.Route, capability.PodNetwork), true
}

// sourceIsCutOff reports whether the borrowed pod reaches nothing, and does not answer its node either.
// Its paths then say nothing about other pods.
func sourceIsCutOff(v *check.View) bool {
	isSource := func(path facts.PodPath) bool { return path.Pod == v.DataPath.From }
	return slices.ContainsFunc(v.DataPath.SilentPods, isSource) && !slices.ContainsFunc(v.DataPath.Paths, facts.PodPath.Answered)
}
