package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// listenerHops looks at the sockets of the other end, or else at how it answered.
// stopped says that the packet does not get there.
func (e *explainer) listenerHops(way way, stopped bool) []Hop {
	peer := &e.Peer
	if !peer.Listeners.OK() {
		if stopped || !e.failed() || !isClosedPort(peer.Attempt, e.Protocol) {
			return nil
		}
		return []Hop{e.closedElsewhere()}
	}
	// A rule, such as that of a hostPort, takes the packet to another socket.
	if end := way.end.Destination; way.end.Passes() && end != peer.Address && end != e.Address {
		return nil
	}
	for _, listener := range peer.Listeners.Value {
		if takes(listener, peer.Address) {
			return []Hop{pass(KindListener, "%s listens at %s %s", programOf(listener), listener.Address, e.atPeer())}
		}
	}
	if e.reached() {
		return nil
	}
	hop := e.notListening()
	// A closed port would have refused. Silence has another cause, even if this one comes next.
	if !stopped && e.Attempt.Result != facts.Refused {
		hop.Status = finding.Warn
	}
	return []Hop{hop}
}

// isClosedPort tells the answer of a kernel without a listener from that of a firewall, which uses ICMP for TCP too.
func isClosedPort(attempt facts.Attempt, protocol facts.Protocol) bool {
	if protocol == facts.UDP {
		return attempt.Result == facts.Refused && attempt.Reporter == attempt.To.Addr()
	}
	return attempt.Result == facts.Refused && !attempt.Reporter.IsValid()
}

// takes counts [::] for IPv4 too, as the kernel does by default.
func takes(listener facts.Listener, to netip.AddrPort) bool {
	bound := listener.Address.Addr()
	isWildcard := bound.IsUnspecified() && (bound.Is6() || to.Addr().Is4())
	return listener.Address.Port() == to.Port() && (isWildcard || bound == to.Addr())
}

func programOf(listener facts.Listener) string { return cmp.Or(listener.Program, "A program") }

func (e *explainer) notListening() Hop {
	peer := &e.Peer
	var onPort []facts.Listener
	var open []int
	for _, listener := range peer.Listeners.Value {
		port := listener.Address.Port()
		if port == peer.Address.Port() {
			onPort = append(onPort, listener)
		} else if takes(listener, netip.AddrPortFrom(peer.Address.Addr(), port)) {
			open = append(open, int(port))
		}
	}
	slices.Sort(open)
	open = slices.Compact(open)
	if len(onPort) > 0 {
		return e.boundElsewhere(onPort)
	}
	if candidates := e.targetPortCandidates(open); len(candidates) > 0 && !peer.OnNode {
		return e.wrongTargetPort(candidates, "listens on")
	}
	hop := fail(KindListener, NoListener, "Nothing listens at %s port %d %s",
		e.protocolName(), peer.Address.Port(), e.atPeer()).
		with("its open ports", "%s", joinNumbers(open))
	if advice := e.headlessAdvice(); advice != "" {
		return hop.advise("%s", advice)
	}
	if peer.Address.Addr().IsLoopback() && !peer.OnNode {
		return hop.advise("In a pod, %s is the pod itself. For a program on the node, use the node's address, "+
			"which the downward API gives as status.hostIP.", peer.Address.Addr())
	}
	return hop.advise("Start the program that should listen there, or connect to the port that it has.")
}

func (e *explainer) boundElsewhere(listeners []facts.Listener) Hop {
	first := listeners[0]
	reason := LoopbackOnly
	if slices.ContainsFunc(listeners, func(l facts.Listener) bool { return !l.Address.Addr().IsLoopback() }) {
		reason = NoListener
	}
	hop := fail(KindListener, reason, "%s listens only at %s %s", programOf(first), first.Address, e.atPeer())
	for _, listener := range listeners {
		holder := "its process is not known"
		if listener.PID != 0 {
			holder = fmt.Sprintf("%s, PID %d", listener.Program, listener.PID)
		}
		hop = hop.with(listener.Address.String(), "%s", holder)
	}
	if e.Peer.OnNode {
		return hop.advise("In its configuration, make it listen on %s too. Other machines can then reach it as well.",
			e.Peer.Address)
	}
	every := netip.IPv4Unspecified()
	if e.Peer.Address.Addr().Is6() {
		every = netip.IPv6Unspecified()
	}
	return hop.advise("In its configuration, make it listen on %s.", netip.AddrPortFrom(every, e.Peer.Address.Port()))
}

// targetPortCandidates returns the open ports that the Service may have meant. There are none if the pod itself
// declares the targetPort: then its program is down, and the others are for something else, such as metrics.
func (e *explainer) targetPortCandidates(open []int) []int {
	if !e.Service.OK() || len(e.Service.Value.Ports) != 1 || !e.Peer.Pod.OK() || e.Service.Value.Headless() {
		return nil
	}
	if slices.ContainsFunc(e.Direct, facts.Attempt.OK) { // the targetPort is right for another endpoint
		return nil
	}
	declared := facts.DeclaredPorts(&e.Peer.Pod.Value.Object.Value, e.Protocol)
	isTarget := func(port corev1.ContainerPort) bool { return port.ContainerPort == int32(e.Peer.Address.Port()) }
	if slices.ContainsFunc(declared, isTarget) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(open), func(number int) bool {
		return slices.ContainsFunc(e.Service.Value.Object.Spec.Ports, func(port corev1.ServicePort) bool {
			return e.Protocol.Is(port.Protocol) && int(port.TargetPort.IntVal) == number
		})
	})
}

func (e *explainer) wrongTargetPort(open []int, verb string) Hop {
	port := e.Service.Value.Ports[0]
	hop := fail(KindListener, TargetPort, "%s leads to port %d, but %s %s %s",
		e.serviceName(), e.Peer.Address.Port(), e.peerName(), verb, joinNumbers(open)).
		with(e.serviceName(), "port: %d, targetPort: %s", port.Port, port.TargetPort.String()).
		with(e.Peer.Address.String(), "%s", describe(e.Peer.Attempt))
	return e.adviseTargetPort(hop, open)
}

// closedElsewhere is for another machine, where a program on loopback looks the same as none.
func (e *explainer) closedElsewhere() Hop {
	peer := &e.Peer
	var open []int
	for _, attempt := range peer.Declared {
		if attempt.OK() {
			open = append(open, int(attempt.To.Port()))
		}
	}
	if candidates := e.targetPortCandidates(open); len(candidates) > 0 {
		return e.wrongTargetPort(candidates, "answers on")
	}
	const causes = "Nothing listens there, or only on 127.0.0.1, or a firewall answers in its place."
	hop := fail(KindListener, Refused, "Port %d is closed %s", peer.Address.Port(), e.atPeer()).
		with(peer.Address.String(), "%s", describe(peer.Attempt))
	if advice := e.headlessAdvice(); advice != "" {
		return hop.advise("%s", advice)
	}
	if pod := &peer.Pod.Value; peer.Pod.OK() && peer.Node != "" {
		itself := "pod/" + pod.Name + ":" + strconv.Itoa(int(peer.Address.Port()))
		return hop.advise("%s To tell which, run `%s` on %s.",
			causes, e.traceCommand(pod.Namespace, pod.Name, itself), peer.Node)
	}
	return hop.advise("%s To tell which, run `ss -lnp --%s` on that machine.", causes, e.Protocol)
}

// headlessAdvice is for a client that uses the port of a headless Service, while its pods have the targetPort.
func (e *explainer) headlessAdvice() string {
	usable := e.Service.Value.Usable(e.node)
	if !e.Service.Value.Headless() || len(usable) == 0 || usable[0].Address.Port() == e.Address.Port() {
		return ""
	}
	return fmt.Sprintf("A headless Service translates no port. Connect to its targetPort, %d.", usable[0].Address.Port())
}

func joinNumbers(numbers []int) string {
	var texts []string
	for _, number := range numbers {
		texts = append(texts, strconv.Itoa(number))
	}
	return joinOrNone(texts)
}
