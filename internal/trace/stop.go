package trace

import (
	"cmp"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// stopHop words what the model is certain to stop the packet, with the change that opens it.
func (e *explainer) stopHop(through walk) Hop {
	path, at := through.path(), through.place
	outcome := path.Outcome()
	cause := outcome.Cause
	what := "it"
	if stopsReply(path) {
		what = "the answer"
	}
	what = cmp.Or(through.carrying, what)
	var hop Hop
	switch cause.Kind {
	case packetpath.HopFilter:
		hop = e.filterStop(through, what)
	case packetpath.HopRoute:
		hop = e.routeStop(outcome, at)
	case packetpath.HopSetting:
		if diverted, found := e.diversion(path); found && at.path == "" { // rp_filter only follows from that
			return diverted
		}
		hop = settingStop(cause, at, what)
	case packetpath.HopLink:
		hop = e.linkStop(cause, at, what)
	default:
		hop = fail(KindNAT, Firewall, "An address translation of %s loses %s", at.name, what)
	}
	return hop.with(cause.Where, "%s", cause.Text)
}

func stopsReply(path packetpath.Path) bool { return path.Reply != nil && !path.Reply.Outcome.Passes() }

func (e *explainer) routeStop(outcome packetpath.Outcome, at place) Hop {
	cause, to := outcome.Cause, outcome.Destination.Addr()
	hop := fail(KindRoute, NoRoute, "There is no route to %s in %s", to, at.name)
	switch route, rule := cause.Route, cause.PolicyRule; {
	case route != nil:
		hop.Summary = "A route of the type " + string(route.Type) + " in " + at.name + " covers " + to.String()
		words := []string{"ip", "route", "del", string(route.Type), route.Destination.String()}
		if route.Table != facts.TableMain {
			words = append(words, "table", strconv.Itoa(route.Table))
		}
		// Calico covers the unused addresses of a node's pods in this way.
		if _, isPod := containing(e.PodSubnets, to); isPod && !e.Peer.Pod.OK() {
			return hop.advise("No running pod may have that address. Look it up again.")
		}
		return hop.advise("If that route is not meant, delete it:").run(at.sudo(words...))
	case rule != nil:
		hop.Summary = "A routing rule of " + at.name + " forbids " + to.String()
		return hop.advise("If that rule is not meant for this, put one before it:").
			run(at.sudo(ruleBefore(rule, e.podRange(to).String())...))
	}
	if added, found := e.podRoute(to); found && at.path == "" {
		return hop.advise("The CNI plugin should add one for the pods of each node. To add it until the next boot:").
			run(added)
	}
	return hop.advise("Add a route to that network, or a default route.")
}

// ruleBefore returns a command that sends a destination to the main table before a policy rule gets it.
func ruleBefore(rule *facts.PolicyRule, destination string) []string {
	words := []string{"ip"}
	if rule.IPv6 {
		words = append(words, "-6")
	}
	priority := strconv.Itoa(max(rule.Priority-1, 0))
	return append(words, "rule", "add", "pref", priority, "to", destination, "lookup", "main")
}

func settingStop(cause *packetpath.Hop, at place, what string) Hop {
	hop := fail(KindSetting, Setting, "A kernel setting of %s stops %s: %s", at.name, what, cause.Where)
	const advice = "Change it now, and in /etc/sysctl.d for the next boot:"
	switch key := cause.Where; {
	case strings.HasSuffix(key, ".rp_filter"):
		return hop.advise("The way back to the sender leads through another link. If that is meant, allow it:").
			run(at.sudo("sysctl", "-w", key+"=2"))
	case strings.Contains(key, "bridge-nf-call"):
		return hop.advise(advice).run(place{}.sudo("modprobe", "br_netfilter"), at.sudo("sysctl", "-w", key+"=1"))
	case strings.HasPrefix(key, "net.ipv6.") && strings.HasSuffix(key, "forwarding"):
		return hop.advise("Set it to 1, now and in /etc/sysctl.d. If the node gets its routes from router advertisements, " +
			"first set accept_ra = 2 on that link, or it loses them.")
	case strings.HasSuffix(key, "forward"), strings.HasSuffix(key, "forwarding"):
		return hop.advise(advice).run(at.sudo("sysctl", "-w", key+"=1"))
	}
	return hop
}

func (e *explainer) linkStop(cause *packetpath.Hop, at place, what string) Hop {
	hop := fail(KindLink, Link, "The link %s of %s stops %s", cause.Link, at.name, what)
	if e.link(cause.Link).Down && at.path == "" {
		return hop.advise("Bring it up:").run(at.sudo("ip", "link", "set", cause.Link, "up"))
	}
	return hop
}
