// Package service explains why a Service leads nowhere, for webhooks, APIServices and why.
package service

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/redact"
)

// The reasons why a Service does not work.
const (
	Missing     pods.Reason = "no-service"
	WrongPort   pods.Reason = "service-port"
	NoPods      pods.Reason = "service-selector"
	NoEndpoints pods.Reason = "no-endpoints"
	TargetPort  pods.Reason = "target-port"
	Unreachable pods.Reason = "pod-unreachable"
)

// Problem is what is wrong with a Service. Its Reason is empty if nothing was found.
type Problem struct {
	Reason   pods.Reason
	Summary  string // completes a sentence about the Service
	Evidence []finding.Evidence
	Advice   string
	Stuck    *pods.Diagnosis // one of its pods, if that is why
}

// Explain looks at one port of a Service, or with port 0 at all.
func Explain(cluster *facts.Cluster, ref facts.ServiceRef) Problem {
	read := cluster.Backends[ref.Key()]
	e := explainer{cluster: cluster, ref: ref, backend: read.Value}
	if read.State == facts.Absent {
		return problem(Missing, "does not exist").advise("Install again what the Service %s belongs to.", ref.Key())
	}
	if !read.OK() || !e.backend.Endpoints.OK() {
		return Problem{}
	}
	ports := Ports(e.backend, ref.Port)
	switch {
	case len(ports) == 0 && ref.Port != 0:
		return e.wrongPort()
	case e.backend.Ready == 0:
		return e.noEndpoints()
	}
	for _, port := range ports {
		if found := e.ofPort(port); found.Reason != "" {
			return found
		}
	}
	return Problem{}
}

// Ports returns the ports of a Service that have this number, or with 0 all.
func Ports(backend facts.Backend, number int) []facts.BackendPort {
	return slices.DeleteFunc(slices.Clone(backend.Ports), func(port facts.BackendPort) bool {
		return number != 0 && port.Port != number
	})
}

type explainer struct {
	cluster *facts.Cluster
	ref     facts.ServiceRef
	backend facts.Backend
}

func (e explainer) source() string { return "Service " + e.ref.Key() }

func (e explainer) editCommand() string {
	return "kubectl -n " + redact.Quote(e.ref.Namespace) + " edit service " + redact.Quote(e.ref.Name)
}

func problem(reason pods.Reason, format string, args ...any) Problem {
	return Problem{Reason: reason, Summary: fmt.Sprintf(format, args...)}
}

func (p Problem) with(source, format string, args ...any) Problem {
	p.Evidence = append(p.Evidence, finding.Evidence{Source: source, Detail: fmt.Sprintf(format, args...)})
	return p
}

func (p Problem) advise(format string, args ...any) Problem {
	p.Advice = fmt.Sprintf(format, args...)
	return p
}

func (e explainer) wrongPort() Problem {
	var numbers []string
	for _, port := range e.backend.Ports {
		numbers = append(numbers, strconv.Itoa(port.Port))
	}
	return problem(WrongPort, "has no port %d", e.ref.Port).
		with(e.source(), "ports: %s", cmp.Or(finding.JoinTruncated(numbers), "none")).
		advise("Name a port that the Service has, or add port %d: %s", e.ref.Port, e.editCommand())
}

func (e explainer) noEndpoints() Problem {
	selector := labels.Set(e.backend.Selector).String()
	p := problem(NoEndpoints, "has no ready endpoints")
	switch {
	case selector == "":
		return p.with(e.source(), "has no selector, and no EndpointSlice with a ready address").
			advise("Give it a selector, or create its EndpointSlice.")
	case !e.backend.Pods.OK():
		return p.advise("To see its pods, run: kubectl -n %s get pods -l %s",
			redact.Quote(e.ref.Namespace), redact.Quote(selector))
	case len(e.backend.Pods.Value) == 0:
		return e.noPods(selector)
	}
	for i := range e.backend.Pods.Value {
		if pod := &e.backend.Pods.Value[i]; facts.Stuck(pod) {
			diagnosis := pods.Diagnose(e.cluster, pod)
			p.Stuck = &diagnosis
			return p.with("Pod/"+pod.Name, "%s", diagnosis.Summary).
				advise("For what keeps its pod from running: kdoctor why -n %s %s",
					redact.Quote(pod.Namespace), redact.Quote(pod.Name))
		}
	}
	return p.with(e.source(), "its pods are being deleted, or have not been added to its EndpointSlices").
		advise("If this lasts, the controller-manager does not work: run `kdoctor check` on a control plane node.")
}

func (e explainer) noPods(selector string) Problem {
	p := problem(NoPods, "selects no pod").with(e.source(), "selector: %s", selector)
	for _, shortage := range e.cluster.Shortages.Value {
		if shortage.Owner.Namespace == e.ref.Namespace && shortage.Error != "" && shortage.Have == 0 {
			p = p.with(shortage.Owner.String(), "cannot create its pods")
		}
	}
	if nearest := labels.Set(e.backend.Nearest).String(); nearest != "" {
		p = p.with("the closest pod", "has %s", nearest)
	}
	return p.advise("Start its pods, or correct the selector: %s", e.editCommand())
}

func (e explainer) ofPort(port facts.BackendPort) Problem {
	var p Problem
	switch {
	case port.Ready == 0 && len(e.backend.Selector) == 0:
		return problem(NoEndpoints, "has no endpoints for port %d", port.Port).
			with(e.source(), "has no selector, and no port of its EndpointSlices has that port's name").
			advise("Give the port the same name in the Service and in its EndpointSlice.")
	case port.Ready == 0:
		p = problem(TargetPort, "leads to the port %s, which its pods do not have", port.Target)
	case port.Probe.Result == facts.Refused:
		p = problem(TargetPort, "leads to port %s of its pods, where nothing listens", port.Target).
			with(port.Probe.Target, "%s", port.Probe.Detail)
	case port.Probe.Result == facts.Unreachable:
		return problem(Unreachable, "leads to a pod that the API server cannot reach").
			with(port.Probe.Target, "%s", port.Probe.Detail).
			advise("The pod network may be broken: run `kdoctor check` on %s and on a control plane node.",
				cmp.Or(port.Node, "its node"))
	default:
		return Problem{}
	}
	p = p.with(e.source(), "port: %d, targetPort: %s", port.Port, port.Target)
	if len(e.backend.Declared) > 0 {
		p = p.with("its pods", "declare containerPort %s", finding.JoinTruncated(e.backend.Declared))
	}
	return p.advise("Make the program listen there, on the pod's address, or correct targetPort: %s", e.editCommand())
}
