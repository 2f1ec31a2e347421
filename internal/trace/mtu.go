package trace

import (
	"cmp"
	"strconv"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

func (e *explainer) mtuHops() []Hop {
	if !e.reached() || e.Protocol != facts.TCP || e.Route.Value.Local {
		return nil
	}
	out, echo := e.MTU.Out, e.MTU.Echo
	tested := cmp.Or(out, echo)
	switch {
	case out.Largest != 0:
		return []Hop{e.blackHole(out, "TCP packets to "+e.destination().String())}
	case echo.Largest != 0:
		hop := e.blackHole(echo, "pings to "+e.destination().Addr().String()+" and back")
		// Firewalls on the internet often drop large pings or their fragments, and do TCP no harm by that.
		if !e.inCluster() {
			hop.Status = finding.Warn
			hop.Summary = "Large pings are lost. Large answers may be too, unless only pings are filtered"
		}
		return []Hop{hop}
	case tested.Full == 0:
		return []Hop{skip(KindMTU, "Full-size packets could not be tested")}
	case tested.Reported != 0:
		return []Hop{pass(KindMTU, "The path carries %d bytes, and says so by ICMP", tested.Reported)}
	case echo.Full == 0:
		return []Hop{pass(KindMTU, "Packets of %d bytes get there; the way back was not tested", tested.Full)}
	}
	return []Hop{pass(KindMTU, "Packets of %d bytes get there and back", tested.Full)}
}

func (e *explainer) blackHole(test facts.SizeTest, what string) Hop {
	route := e.Route.Value
	lost := cmp.Or(test.Reported, test.Full)
	hop := fail(KindMTU, MTU, "It connects, but packets above %d bytes are lost, so transfers hang", test.Largest).
		with(what, "%d bytes pass, %d get neither an answer nor an ICMP error", test.Largest, lost).
		with("the pod's "+route.Interface, "MTU %d", route.MTU)

	// A veth or a bridge lets a few bytes more pass than its MTU, which is nearly always a round number.
	const step = 10
	mtu := test.Largest / step * step
	exit := e.follow().end
	if exit.MTU != 0 && !e.Source.HostNetwork {
		hop = hop.with(exit.Link+" of "+e.node, "MTU %d", exit.MTU)
	}
	lead := ""
	switch {
	case exit.MTU > test.Largest && e.beyondNode():
		lead = "Something beyond " + exit.Link + " carries less than that link. Raise its MTU, if you can. Otherwise: "
	case exit.MTU != 0 && exit.MTU <= test.Largest:
		mtu = exit.MTU
	}
	where := "the CNI plugin's configuration"
	if config := e.Host.Node.CNI.Active(e.Host.Node.Runtime.Kind); config != nil && config.Bridge != "" {
		where += " (here " + config.Path + ")"
	}
	where += " on every node, and recreate the pods"
	const leastForIPv6 = 1280 // the kernel takes IPv6 off a link with less
	switch {
	case e.Source.HostNetwork:
		return hop.advise("%sSet the MTU to %d for the route through %s, in the node's network configuration.", lead, mtu, route.Interface)
	case mtu < leastForIPv6:
		return hop.advise("%sClamp TCP's segment size for that destination. An MTU of %d is too small for a link.", lead, mtu)
	}
	return hop.advise("%sSet the MTU to %d in %s. To do it for this pod now:", lead, mtu, where).
		run(placeOf(&e.Source).sudo("ip", "link", "set", route.Interface, "mtu", strconv.Itoa(mtu)))
}
