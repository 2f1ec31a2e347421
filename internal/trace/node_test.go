package trace

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kdoctor/internal/conf/netfilter"
	"kdoctor/internal/facts"
)

// The addresses of the tests' cluster: the client and the near pod are on w1, and the far pod is on cp1.
const (
	ownNode   = "192.0.2.21:9000"
	otherNode = "192.0.2.11:9000"
	nearPod   = "10.244.1.6:8080"
	farPod    = "10.244.0.6:8080"
	clusterIP = "10.96.0.80:80"
	outside   = "198.51.100.1:443"
)

// story builds the facts of a trace on a node whose pods each have a routed veth.
type story struct{ *facts.Trace }

func route(table int, destination, link, gateway string) facts.TableRoute {
	via, _ := netip.ParseAddr(gateway)
	r := facts.TableRoute{Table: table, Type: facts.RouteUnicast, Destination: netip.MustParsePrefix(destination)}
	if table == facts.TableLocal {
		r.Type = facts.RouteLocal
	}
	r.NextHops = []facts.NextHop{{Link: link, Gateway: via}}
	return r
}

func workerNetwork() facts.Network {
	forwards := facts.LinkSettings{Forwarding: true}
	routing := facts.Routing{
		All: forwards,
		Rules: []facts.PolicyRule{
			{Type: facts.RouteUnicast, Table: facts.TableLocal},
			{Type: facts.RouteUnicast, Table: facts.TableMain, Priority: 32766},
		},
		Routes: []facts.TableRoute{
			route(facts.TableLocal, "192.0.2.21/32", "eth0", ""),
			route(facts.TableMain, "0.0.0.0/0", "eth0", "192.0.2.1"),
			route(facts.TableMain, "192.0.2.0/24", "eth0", ""),
			route(facts.TableMain, "10.244.1.5/32", "veth5", ""),
			route(facts.TableMain, "10.244.1.6/32", "veth6", ""),
			route(facts.TableMain, "10.244.0.0/24", "eth0", "192.0.2.11"),
		},
	}
	for _, name := range []string{"lo", "eth0", "veth5", "veth6", "wg0"} {
		routing.Links = append(routing.Links, facts.Link{Name: name, MTU: 1500, Settings: forwards})
	}
	return facts.Network{
		Addresses: []facts.Address{{Interface: "eth0", Prefix: netip.MustParsePrefix("192.0.2.21/24")}},
		Routes:    []facts.Route{{Interface: "eth0", Destination: netip.MustParsePrefix("192.0.2.0/24")}},
		Routing:   facts.Known(routing),
	}
}

func node(name, address, podCIDR string) corev1.Node {
	var n corev1.Node
	n.Name = name
	n.Spec.PodCIDRs = []string{podCIDR}
	n.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	return n
}

func pod(name, node string) facts.TracePod {
	var object corev1.Pod
	object.Namespace, object.Name, object.Spec.NodeName = "shop", name, node
	object.Labels = map[string]string{"app": name}
	return facts.TracePod{Namespace: "shop", Name: name, Object: facts.Known(object), Local: node == "w1"}
}

func attempt(to string, result facts.Result) facts.Attempt {
	probe := facts.Probe{Result: result, Detail: string(result)}
	return facts.Attempt{Probe: probe, To: netip.MustParseAddrPort(to), AnswerDue: true}
}

// tried is an attempt from the pod client, on a healthy node.
func tried(to string, result facts.Result) story {
	t := &facts.Trace{Source: pod("client", "w1"), Attempt: attempt(to, result)}
	target, _ := ParseTarget(to)
	t.TraceRequest = facts.TraceRequest{Namespace: "shop", Pod: "client", Target: target, Protocol: facts.TCP}
	t.Host.Privileged = true
	t.Host.Node = facts.Node{Name: "w1", Role: facts.RoleWorker, Stage: facts.StageInitialized}
	t.Host.Node.Network = facts.Known(workerNetwork())
	t.Host.Node.Firewall = facts.Known(facts.Firewall{AllTables: true})
	t.Running.State, t.Source.Entered.State, t.Source.Path = facts.OK, facts.OK, "/run/netns/client"
	t.Service.State = facts.Absent
	t.Address = t.Attempt.To
	t.Route = facts.Known(facts.PodRoute{
		Source: netip.MustParseAddr("10.244.1.5"), Interface: "eth0", MTU: 1500, HostLink: "veth5",
	})
	t.Nodes = facts.Known([]corev1.Node{
		node("cp1", "192.0.2.11", "10.244.0.0/24"), node("w1", "192.0.2.21", "10.244.1.0/24"),
	})
	t.PodSubnets = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}
	t.ServiceSubnets = []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
	t.Policies.State = facts.OK
	return story{t}.endingAt(t.Attempt)
}

func (s story) endingAt(direct facts.Attempt) story {
	s.Peer = facts.TracePeer{Address: direct.To, Attempt: direct}
	switch direct.To.String() {
	case ownNode:
		s.Peer.OnNode = true
		return s.listening("0.0.0.0:9000")
	case nearPod:
		s.Peer.Pod, s.Peer.Node = facts.Known(pod("web", "w1")), "w1"
		return s.listening("[::]:8080")
	case farPod:
		s.Peer.Pod, s.Peer.Node = facts.Known(pod("web", "cp1")), "cp1"
	default:
		s.Peer.Pod.State = facts.Absent
	}
	return s
}

func (s story) listening(addresses ...string) story {
	s.Peer.Listeners = facts.Known([]facts.Listener{})
	for _, address := range addresses {
		listener := facts.Listener{Address: netip.MustParseAddrPort(address), Program: "httpd", PID: 7}
		s.Peer.Listeners.Value = append(s.Peer.Listeners.Value, listener)
	}
	return s
}

func (s story) iptables(table, rules string) story {
	chains := &s.Host.Node.Firewall.Value.Chains
	*chains = append(*chains, netfilter.IptablesChains([]byte("*"+table+"\n"+rules+"\nCOMMIT\n"))...)
	return s
}

// service makes the address that of a Service, whose endpoints were tried with these results.
func (s story) service(direct ...facts.Attempt) story {
	port := corev1.ServicePort{Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt(8080)}
	service := facts.TraceService{Ports: []corev1.ServicePort{port}}
	service.Object.Namespace, service.Object.Name = "shop", "web"
	service.Object.Spec = corev1.ServiceSpec{Ports: service.Ports, Selector: map[string]string{"app": "web"}}
	service.Endpoints.State, service.Pods.State = facts.OK, facts.OK
	for _, a := range direct {
		service.Endpoints.Value = append(service.Endpoints.Value, facts.ServiceEndpoint{Address: a.To, Ready: true})
	}
	s.Service, s.Direct, s.Peer = facts.Known(service), direct, facts.TracePeer{}
	if len(direct) > 0 {
		return s.endingAt(direct[0])
	}
	return s
}

func (s story) translatedTo(endpoint string) story {
	return s.iptables("nat",
		":PREROUTING ACCEPT [0:0]\n-A PREROUTING -d 10.96.0.80/32 -j DNAT --to-destination "+endpoint)
}

func (s story) denyingIngress() story {
	var policy networkingv1.NetworkPolicy
	policy.Namespace, policy.Name = "shop", "deny"
	policy.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	s.Policies.Value = append(s.Policies.Value, policy)
	return s
}

func (s story) overUDP() story {
	s.Protocol = facts.UDP
	s.Attempt.AnswerDue, s.Peer.Attempt.AnswerDue = false, false
	return s
}

func (s story) reportedBy(address string, prohibited bool) story {
	s.Attempt.Reporter, s.Attempt.Prohibited = netip.MustParseAddr(address), prohibited
	s.Peer.Attempt = s.Attempt
	return s
}

func (s story) routing() *facts.Routing { return &s.Host.Node.Network.Value.Routing.Value }

func (s story) and(change func(story)) story {
	change(s)
	return s
}
