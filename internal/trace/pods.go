package trace

import (
	"cmp"
	"fmt"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/redact"
)

// mistake is an error only if the API server says that there is no such thing.
func (e *explainer) mistake() error {
	for _, pod := range []*facts.TracePod{&e.Source, &e.Named} {
		if !pod.Local && pod.Object.State == facts.Absent {
			return fmt.Errorf("there is no pod %q in namespace %s", pod.Name, pod.Namespace)
		}
	}
	if e.Target.Kind != facts.ToService {
		return nil
	}
	if e.Service.State == facts.Absent {
		return fmt.Errorf("there is no Service %q in namespace %s", e.Target.Name, e.Namespace)
	}
	service := &e.Service.Value
	hasPort := len(service.Ports) == 1 || isAlias(service) && e.Target.Port != 0
	if !e.Service.OK() || hasPort {
		return nil
	}
	problem := "has no such " + e.protocolName() + " port"
	switch {
	case len(service.Ports) > 1:
		problem = "has several ports, so name one"
	case e.Protocol == facts.TCP && e.wouldFitUDP():
		problem += ", so add --udp"
	}
	return fmt.Errorf("the Service %s %s. It has: %s", service.Key(), problem, portsOf(service))
}

func (e *explainer) nodeOf(pod *facts.TracePod) string {
	if pod.Local {
		return e.node
	}
	return pod.Object.Value.Spec.NodeName
}

// notEntered says why there is no network namespace to try from.
func (e *explainer) notEntered() Hop {
	pod := &e.Source
	node := e.nodeOf(pod)
	again := e.traceCommand(pod.Namespace, pod.Name, e.Target.Text)
	switch {
	case pod.HasOwnKernel():
		return unknown(KindPod, NotTried, "Pod %s runs under %s, whose network kdoctor cannot enter",
			pod.Key(), pod.Handler)
	case pod.Local:
		return unknown(KindPod, NotTried, "The network namespace of pod %s could not be entered", pod.Key()).
			with("the error", "%s", pod.Entered.Error)
	case node != "" && (node != e.node || !e.Host.Node.InCluster()):
		return unknown(KindPod, WrongNode, "Pod %s is on the node %s", pod.Key(), node).
			advise("Run `%s` on that node.", again)
	case pod.Object.OK() && (node == "" || e.Running.OK()):
		return e.notRunning(pod)
	case !e.Host.Node.InCluster():
		return e.withUnread(unknown(KindPod, WrongNode, "This machine is not a node"), pod).
			advise("Run trace on the node of the pod. To find it: %s", findCommand(pod))
	case !e.Host.Privileged:
		return unknown(KindPod, NotRoot, "Only root can enter the network namespace of a pod").
			advise("Run: %s", again)
	case !e.Running.OK():
		return unknown(KindPod, NotTried, "The container runtime does not list its pods").
			with(cmp.Or(e.Host.Node.Runtime.Socket, "its socket"), "%s", cmp.Or(e.Running.Error, "not found in time")).
			advise("To find out why, run: kdoctor check")
	}
	return e.withUnread(unknown(KindPod, WrongNode, "No pod %s runs on %s", pod.Key(), e.node), pod).
		advise("Check its name, and run trace on its node. To find that, run `%s` on a control plane node.",
			findCommand(pod))
}

// noTargetPod says why a target that is a pod has no address.
func (e *explainer) noTargetPod() Hop {
	pod := &e.Named
	if pod.Object.OK() {
		return e.notRunning(pod)
	}
	return e.withUnread(unknown(KindPod, NotTried, "The address of pod %s is not known", pod.Key()), pod).
		advise("Give the target as IP:PORT. To find the address, run `%s` on a control plane node.", findCommand(pod))
}

func (e *explainer) notRunning(pod *facts.TracePod) Hop {
	return unknown(KindPod, NotRunning, "Pod %s is not running", pod.Key()).
		with("its phase", "%s", cmp.Or(string(pod.Object.Value.Status.Phase), "none")).
		advise("To find out why, run: %s", whyCommand(pod.Namespace, pod.Name))
}

func (e *explainer) withUnread(hop Hop, pod *facts.TracePod) Hop {
	return hop.with("the API server", "%s", e.whyUnread(pod.Object.Outcome, "the pods of other nodes"))
}

// whyUnread spares the user the long error with which a kubelet is refused.
func (e *explainer) whyUnread(outcome facts.Outcome, what string) string {
	if outcome.State == facts.Denied && e.Host.Cluster.Access.Value.KubeletCredentials {
		return "a kubelet's credentials may not read " + what
	}
	return cmp.Or(outcome.Error, "it was not reached")
}

func findCommand(pod *facts.TracePod) string {
	return "kubectl -n " + redact.Quote(pod.Namespace) + " get pod " + redact.Quote(pod.Name) + " -o wide"
}

func whyCommand(namespace, name string) string {
	return "kdoctor why -n " + redact.Quote(namespace) + " " + redact.Quote(name)
}

// peerName is the other end in a sentence.
func (e *explainer) peerName() string {
	switch {
	case e.Peer.OnNode:
		return e.node
	case e.Peer.Pod.OK():
		return "pod " + e.Peer.Pod.Value.Key()
	}
	return e.nameOf(e.destination().Addr())
}

// atPeer is the same with its preposition.
func (e *explainer) atPeer() string {
	if e.Peer.Pod.OK() && !e.Peer.OnNode {
		return "in " + e.peerName()
	}
	return "on " + e.peerName()
}

func joinOrNone(names []string) string {
	const shown = 6
	return cmp.Or(finding.Join(names, shown), "none")
}
