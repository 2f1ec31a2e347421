package trace

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

const (
	closedInput   = ":INPUT DROP [0:0]"
	closedForward = ":FORWARD DROP [0:0]"
	policyEngine  = ":FORWARD ACCEPT [0:0]\n:cali-tw-veth6 - [0:0]\n" +
		"-A FORWARD -o veth6 -j cali-tw-veth6\n-A cali-tw-veth6 -j DROP"
)

// verdict is a story, its reason, and a part of each command of the deciding hop.
type verdict struct {
	story    story
	reason   Reason
	commands []string
}

func expect(t *testing.T, result Result, verdicts map[string]verdict) {
	t.Helper()
	for name, want := range verdicts {
		got, err := Explain(want.story.Trace)
		if err != nil || got.Result != result || got.Reason != want.reason {
			t.Errorf("%s: %s, %s, %v\n%+v", name, got.Result, got.Reason, err, got.Hops)
			continue
		}
		var commands []string
		if deciding := got.Deciding(); deciding >= 0 {
			commands = got.Hops[deciding].Commands
		}
		if !slices.EqualFunc(commands, want.commands, strings.Contains) {
			t.Errorf("%s: the commands are %q", name, commands)
		}
	}
}

func because(s story, reason Reason, commands ...string) verdict { return verdict{s, reason, commands} }

func TestTheAttemptOverrulesTheModel(t *testing.T) {
	t.Parallel()
	expect(t, Reached, map[string]verdict{
		"healthy":             {story: tried(ownNode, facts.Reached)},
		"a rule would drop":   {story: tried(ownNode, facts.Reached).iptables("filter", closedInput)},
		"no listener is seen": {story: tried(ownNode, facts.Reached).listening()},
		"a policy forbids":    {story: tried(nearPod, facts.Reached).denyingIngress()},
		"no endpoint is seen": {story: tried(clusterIP, facts.Reached).service()},
		"one endpoint fails": {
			story: tried(clusterIP, facts.Reached).service(attempt(nearPod, facts.Reached),
				attempt(farPod, facts.Timeout)),
		},
		"large pings to the internet": {
			story: tried(outside, facts.Reached).
				and(func(s story) { s.MTU.Echo = facts.SizeTest{Full: 1500, Largest: 1024} }),
		},
	})
	expect(t, NotReached, map[string]verdict{
		"refused, not dropped": because(tried(ownNode, facts.Refused).listening().
			iptables("filter", closedInput), NoListener),
		"nothing explains it":          because(tried(ownNode, facts.Timeout), Unexplained),
		"silence is not a closed port": because(tried(ownNode, facts.Timeout).listening(), Unexplained),
	})
}

func TestFirewalls(t *testing.T) {
	t.Parallel()
	expect(t, NotReached, map[string]verdict{
		"input": because(tried(ownNode, facts.Timeout).iptables("filter", closedInput), Firewall,
			"sudo iptables -A INPUT -s 10.244.1.0/24 -d 192.0.2.21 -p tcp --dport 9000 -j ACCEPT"),
		"two tables": because(tried(ownNode, facts.Timeout).iptables("filter", closedInput).
			iptables("mangle", closedInput),
			Firewall, "iptables -t mangle -A INPUT", "iptables -A INPUT"),
		"after the policies": because(tried(ownNode, facts.Timeout).
			iptables("filter", ":INPUT ACCEPT [0:0]\n:KUBE-ROUTER-INPUT - [0:0]\n-A INPUT -j KUBE-ROUTER-INPUT\n-A INPUT -j DROP"),
			Firewall, "iptables -I INPUT 2 -s"),
		"the CNI plugin's own": because(tried(farPod, facts.Timeout).
			iptables("filter", ":FORWARD ACCEPT [0:0]\n:cali-from-wl - [0:0]\n-A FORWARD -j cali-from-wl\n-A cali-from-wl -j DROP"),
			Firewall),
		"both ways": because(tried(farPod, facts.Timeout).iptables("filter", closedForward), Firewall,
			"-s 10.244.1.0/24 -d 10.244.0.0/24 -p tcp --dport 8080",
			"-s 10.244.0.0/24 -d 10.244.1.0/24 -p tcp --sport 8080"),
		"ufw": because(tried(ownNode, facts.Timeout).iptables("filter", closedInput+"\n:ufw-user-input - [0:0]"),
			Firewall,
			"ufw prepend allow from 10.244.1.0/24 to 192.0.2.21 port 9000 proto tcp"),
		"another machine's": because(tried(otherNode, facts.Unreachable).reportedBy("192.0.2.11", true), Firewall),
		"no forwarding": because(tried(farPod, facts.Timeout).and(func(s story) {
			s.routing().All.Forwarding, s.routing().Links[2].Settings.Forwarding = false, false
		}), Setting, "sysctl -w net.ipv4.ip_forward=1"),
	})
}

func TestListeners(t *testing.T) {
	t.Parallel()
	expect(t, NotReached, map[string]verdict{
		"none": because(tried(ownNode, facts.Refused).listening("0.0.0.0:22"), NoListener),
		"loopback": because(tried(nearPod, facts.Refused).listening("127.0.0.1:8080", "[::1]:8080"),
			LoopbackOnly),
		"another address": because(tried(ownNode, facts.Refused).listening("192.0.2.22:9000"), NoListener),
		"elsewhere":       because(tried(farPod, facts.Refused), Refused),
		"UDP elsewhere":   because(tried(farPod, facts.Refused).overUDP().reportedBy("10.244.0.6", false), Refused),
	})
}

func TestServices(t *testing.T) {
	t.Parallel()
	closed := func() story {
		return tried(clusterIP, facts.Refused).service(attempt(nearPod, facts.Refused)).translatedTo(nearPod)
	}
	beside := func(name string) story {
		return tried(clusterIP, facts.Refused).service().and(func(s story) {
			s.Service.Value.Pods.Value = []corev1.Pod{pod(name, "w1").Object.Value}
		})
	}
	expect(t, NotReached, map[string]verdict{
		"a slip in the selector": because(beside("wbe"), NoEndpoints, `{"spec":{"selector":{"app":"wbe"}}}`),
		"only an unrelated pod":  because(beside("database"), NoEndpoints),
		"targetPort": because(closed().listening("0.0.0.0:3000"),
			TargetPort, `/spec/ports/0/targetPort","value":3000`),
		"two ports could be it":   because(closed().listening("0.0.0.0:3000", "0.0.0.0:9090"), TargetPort),
		"the pod's port is right": because(closed().listening("0.0.0.0:9090").and(declaring8080), NoListener),
		"it is right for another pod": because(tried(clusterIP, facts.Refused).
			service(attempt(nearPod, facts.Refused), attempt(farPod, facts.Reached)).
			translatedTo(nearPod).listening("0.0.0.0:3000"), NoListener),
		"not translated": because(tried(clusterIP, facts.Timeout).
			service(attempt(farPod, facts.Reached)), ServiceProxy),
		"no such Service": because(tried(clusterIP, facts.Timeout), NoSuchAddress),
	})
}

func declaring8080(s story) {
	container := corev1.Container{Ports: []corev1.ContainerPort{{ContainerPort: 8080}}}
	s.Peer.Pod.Value.Object.Value.Spec.Containers = []corev1.Container{container}
}

func TestAPolicyIsTheCauseOnlyIfNothingElseIs(t *testing.T) {
	t.Parallel()
	unread := func(s story) { s.Policies.State = facts.Denied }
	expect(t, NotReached, map[string]verdict{
		"enforced here": because(tried(nearPod, facts.Timeout).iptables("filter", policyEngine).denyingIngress(),
			NetworkPolicy, "create"),
		"only its rule": because(tried(nearPod, facts.Timeout).iptables("filter", policyEngine).and(unread),
			NetworkPolicy),
		"nothing else":  because(tried(farPod, facts.Timeout).denyingIngress(), NetworkPolicy, `"port":8080`),
		"a closed port": because(tried(farPod, facts.Refused).denyingIngress(), Refused),
		"a firewall": because(tried(nearPod, facts.Timeout).iptables("filter", closedForward).
			denyingIngress(), Firewall, "", ""),
		"another machine's firewall": because(tried(farPod, facts.Unreachable).reportedBy("192.0.2.11", true).denyingIngress(), Firewall),
		"cannot be read":             because(tried(farPod, facts.Timeout).and(unread), BeyondNode),
	})
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	withoutPodRoute := func(s story) { s.routing().Routes = s.routing().Routes[:5] }
	withVPN := func(s story) {
		rule := facts.PolicyRule{Type: facts.RouteUnicast, Table: 52, Priority: 5270}
		s.routing().Rules = slices.Insert(s.routing().Rules, 1, rule)
		s.routing().Routes = append(s.routing().Routes, route(52, "0.0.0.0/0", "wg0", ""))
	}
	const exclusion = "ip rule add pref 5269 to 10.244.0.0/16 lookup main"
	fromNode := func(result facts.Result) func(story) {
		return func(s story) { s.FromNode = attempt(s.Address.String(), result) }
	}
	expect(t, NotReached, map[string]verdict{
		"in the pod": because(tried(outside, facts.Unreachable).
			and(func(s story) { s.Route.State = facts.Absent }), NoRoute),
		"to a node's pods": because(tried(farPod, facts.Timeout).and(withoutPodRoute), NoRoute,
			"ip route add 10.244.0.0/24 via 192.0.2.11"),
		"a VPN takes the request": because(tried(farPod, facts.Timeout).and(withVPN), WrongRoute, exclusion),
		"a VPN takes the answer":  because(tried(ownNode, facts.Timeout).and(withVPN), WrongRoute, exclusion),
		"no masquerade": because(tried(outside, facts.Timeout).and(fromNode(facts.Reached)),
			NoMasquerade, "MASQUERADE"),
		"nobody gets there":      because(tried(outside, facts.Timeout).and(fromNode(facts.Timeout)), BeyondNode),
		"another node is silent": because(tried(otherNode, facts.Timeout).and(fromNode(facts.Reached)), BeyondNode),
		"no neighbor": because(tried(otherNode, facts.Unreachable).reportedBy("192.0.2.21", false),
			NoHost),
		"a router says so":   because(tried(outside, facts.Unreachable).reportedBy("192.0.2.1", false), NoRoute),
		"a pod that is gone": because(tried("10.244.0.99:80", facts.Timeout), NoSuchAddress),
		"a machine within the pod CIDR": because(tried(otherNode, facts.Timeout).
			and(func(s story) { s.PodSubnets = []netip.Prefix{netip.MustParsePrefix("192.0.0.0/16")} }), BeyondNode),
		"MTU too small for a link": because(tried(farPod, facts.Reached).
			and(func(s story) { s.MTU.Out = facts.SizeTest{Full: 1500, Largest: 1024} }), MTU),
		"MTU of the node's own link": because(tried(farPod, facts.Reached).
			and(func(s story) { s.MTU.Out, s.Source.HostNetwork = facts.SizeTest{Full: 1500, Largest: 1404}, true }), MTU),
		"MTU": because(tried(farPod, facts.Reached).
			and(func(s story) { s.MTU.Out = facts.SizeTest{Full: 1500, Largest: 1404} }),
			MTU, "sudo nsenter --net=/run/netns/client ip link set eth0 mtu 1400"),
	})
}

func lookedUp(results ...facts.Result) story {
	s := tried("192.0.2.1:80", facts.NotProbed)
	s.Address = netip.AddrPort{}
	s.Lookup = &facts.NameLookup{Name: "db", Resolver: facts.PodResolver{Outcome: s.Running}}
	for i, result := range results {
		query := facts.LookupQuery{Server: netip.MustParseAddr("10.96.0.10"), Name: "db" + strings.Repeat(".x", i)}
		query.Result = result
		s.Lookup.Queries = append(s.Lookup.Queries, query)
	}
	return s
}

func TestNames(t *testing.T) {
	t.Parallel()
	expect(t, NotReached, map[string]verdict{
		"does not exist":    because(lookedUp(facts.NoSuchHost, facts.NoSuchHost), NoSuchName),
		"silence":           because(lookedUp(facts.Timeout), Nameserver),
		"upstream is dead":  because(lookedUp(facts.NoSuchHost, facts.Unhealthy), Nameserver),
		"has no nameserver": because(lookedUp(), Nameserver),
	})
}

func TestWhatProvesNothing(t *testing.T) {
	t.Parallel()
	notEntered := func(node string) story {
		s := tried(ownNode, facts.NotProbed)
		s.Source = pod("client", node)
		s.Source.Local = false
		return s
	}
	expect(t, Unknown, map[string]verdict{
		"silent UDP": because(tried(farPod, facts.Timeout).overUDP(), SilentUDP),
		"even behind a rule": because(tried(ownNode, facts.Timeout).overUDP().iptables("filter", closedInput),
			SilentUDP),
		"a sidecar": because(tried(farPod, facts.Reached).
			and(func(s story) { s.Attempt.Proxied = true }), Sidecar),
		"nothing was sent":  because(tried(outside, facts.NotProbed), NotTried),
		"no query was sent": because(lookedUp(facts.NotProbed), NotTried),
		"another node":      because(notEntered("cp1"), WrongNode),
		"not scheduled":     because(notEntered(""), NotRunning),
		"has no sandbox":    because(notEntered("w1"), NotRunning),
		"not root": because(notEntered("w1").
			and(func(s story) { s.Host.Privileged, s.Running.State = false, "" }), NotRoot),
		"the runtime is down": because(notEntered("w1").and(func(s story) { s.Running.State = facts.Failed }),
			NotTried),
		"hidden from a kubelet": because(notEntered("").
			and(func(s story) { s.Source.Object.State = facts.Denied }), WrongNode),
	})
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	named := func(target string, change func(story)) story {
		s := tried(clusterIP, facts.NotProbed).service()
		s.Target, _ = ParseTarget(target)
		return s.and(change)
	}
	for want, s := range map[string]story{
		`no pod "client"`: named("svc/web", func(s story) {
			s.Source.Local, s.Source.Object.State = false,
				facts.Absent
		}),
		`no Service "web"`: named("svc/web", func(s story) { s.Service.State = facts.Absent }),
		"It has: 80/TCP":   named("svc/web:81", func(s story) { s.Service.Value.Ports = nil }),
		"several ports":    named("svc/web", func(s story) { s.Service.Value.Ports = make([]corev1.ServicePort, 2) }),
	} {
		if _, err := Explain(s.Trace); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTextFromTheAPIIsQuotedInACommand(t *testing.T) {
	t.Parallel()
	s := tried(clusterIP, facts.Refused).service(attempt(nearPod, facts.Refused)).listening("0.0.0.0:3000")
	s.Service.Value.Object.Name = "web'; reboot #"
	expect(t, NotReached, map[string]verdict{"name": because(s, TargetPort, ` service 'web'\''; reboot #' `)})
}
