package trace

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
)

type explainer struct {
	*facts.Trace
	node  string // this one's name
	shell advice.Shell
}

// Explain returns an error only if the pod or the target is wrong.
func Explain(trace *facts.Trace) (Report, error) {
	e := &explainer{Trace: trace, node: trace.Host.Node.Name, shell: advice.ShellOf(&trace.Host)}
	if err := e.mistake(); err != nil {
		return Report{}, err
	}
	report := Report{
		Pod:      Pod{Namespace: e.Namespace, Name: e.Pod, Node: e.nodeOf(&e.Source)},
		Target:   e.Target.Text,
		Protocol: e.Protocol,
		Hops:     e.hops(),
	}
	if e.Address.IsValid() {
		report.Address = e.Address.String()
	}
	for i := range report.Hops {
		hop := &report.Hops[i]
		hop.Advice = e.shell.Complete(hop.Advice)
		// Only a failed attempt proves that a hop is closed.
		if e.tried() && !e.failed() && hop.fails() && hop.Kind != KindMTU {
			hop.Status = finding.Warn
		}
	}
	e.conclude(&report)
	return report, nil
}

func (e *explainer) tried() bool   { return e.Attempt.Result != facts.NotProbed }
func (e *explainer) reached() bool { return e.Attempt.OK() && !e.Attempt.Proxied }
func (e *explainer) failed() bool  { return provesFailure(e.Attempt) }

// provesFailure is false for silence over UDP, where a program need not answer.
func provesFailure(attempt facts.Attempt) bool {
	return attempt.Failed() && (attempt.AnswerDue || attempt.Result != facts.Timeout)
}

func (e *explainer) hops() []Hop {
	if !e.Source.Entered.OK() {
		return []Hop{e.notEntered()}
	}
	hops := slices.Concat(e.nameHops(), e.serviceHops())
	switch {
	case !e.Address.IsValid() && len(hops) > 0:
		return hops
	case !e.Address.IsValid():
		return []Hop{e.noTargetPod()}
	case e.tried() && !e.Attempt.Proxied && !slices.ContainsFunc(hops, Hop.fails):
		// After a Service that leads nowhere, the way would only show how kube-proxy rejects the packet.
		hops = append(hops, e.wayHops()...)
	}
	hops = append(hops, e.attemptHop())
	return append(hops, e.mtuHops()...)
}

// wayHops goes from the pod's route to the listener. What is certain has the first say, then what can be
// inferred, and last a NetworkPolicy, which not every cluster enforces.
func (e *explainer) wayHops() []Hop {
	if e.Route.State == facts.Absent {
		return []Hop{e.noRouteInPod()}
	}
	way := e.follow()
	explained := slices.ContainsFunc(way.hops, Hop.fails) || way.policyRule != nil
	listener := e.listenerHops(way, explained)
	explained = explained || slices.ContainsFunc(listener, Hop.fails)
	var inferred []Hop
	if e.failed() && !explained {
		inferred = e.infer(way)
	}
	explained = explained || len(inferred) > 0
	policy := e.policyHops(way, explained)
	if !explained && !slices.ContainsFunc(policy, Hop.fails) {
		inferred = e.beyondHops(way)
	}
	return slices.Concat(way.hops, inferred, policy, listener)
}

// conclude takes the result from the attempt, and the reason from the first hop that gives one.
func (e *explainer) conclude(report *Report) {
	switch {
	case slices.ContainsFunc(report.Hops, Hop.fails):
		report.Result, report.Reason = NotReached, Unexplained
	case e.reached():
		report.Result = Reached
	default:
		report.Result = Unknown
	}
	if deciding := report.Deciding(); deciding >= 0 {
		report.Reason, report.Summary = report.Hops[deciding].Reason, report.Hops[deciding].Summary
	} else {
		report.Summary = e.attemptHop().Summary
	}
}

func (e *explainer) attemptHop() Hop {
	attempt := e.Attempt
	switch {
	case !e.tried():
		return unknown(KindAttempt, NotTried, "Nothing was sent to %s: %s", e.Address, attempt.Detail)
	case attempt.Proxied:
		return unknown(KindAttempt, Sidecar, "A proxy inside the pod took the connection").
			advise("A service mesh's sidecar accepts every connection, and makes its own. Its log says how that went.")
	case attempt.OK() && e.Protocol == facts.UDP:
		return pass(KindAttempt, "%s answered", e.Address)
	case attempt.OK():
		return pass(KindAttempt, "%s accepted the connection", e.Address)
	case !e.failed():
		return e.silentUDP()
	}
	return fail(KindAttempt, "", "%s: %s", e.Address, describe(attempt))
}

func (e *explainer) silentUDP() Hop {
	hop := unknown(KindAttempt, SilentUDP, "No answer from %s, which over UDP proves nothing", e.Address)
	excuse := "Many programs ignore a datagram that they do not understand."
	if e.Peer.OnNode && !e.Source.HostNetwork {
		excuse += " One that listens on every address may answer from another of the node's, which the pod discards."
	}
	return hop.advise("%s To see, run `tcpdump -ni any udp port %d` at the other end, and trace again.",
		excuse, e.destination().Port())
}

// describe words a result as the pod's own programs would log it, and adds who reported it.
func describe(attempt facts.Attempt) string {
	switch {
	case attempt.OK():
		return "answers"
	case attempt.Prohibited:
		return attempt.Detail + " (ICMP \"prohibited\" from " + attempt.Reporter.String() + ")"
	case attempt.Reporter.IsValid():
		return attempt.Detail + " (ICMP from " + attempt.Reporter.String() + ")"
	}
	return attempt.Detail
}
