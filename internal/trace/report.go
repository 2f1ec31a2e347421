// Package trace turns the facts of one attempt from a pod into hops, and names the one that fails.
// The attempt decides the result. The rest only explains it.
package trace

import (
	"fmt"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// Report is the answer to a trace.
type Report struct {
	Pod      Pod            `json:"pod"`
	Target   string         `json:"target"` // as it was typed
	Protocol facts.Protocol `json:"protocol"`
	Address  string         `json:"address,omitempty"` // what the pod connected to
	Result   Result         `json:"result"`
	Reason   Reason         `json:"reason,omitempty"` // unless it was reached
	Summary  string         `json:"summary"`
	Hops     []Hop          `json:"hops"`
}

// Deciding returns the position of the hop that gives the Reason and the Summary, or -1.
func (r Report) Deciding() int {
	first := func(status finding.Status) int {
		return slices.IndexFunc(r.Hops, func(h Hop) bool { return h.Status == status && h.Reason != "" })
	}
	if failing := first(finding.Fail); failing >= 0 {
		return failing
	}
	return first(finding.Unknown)
}

// Pod is where a trace starts.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
}

// Result is what became of the attempt.
type Result string

// The results.
const (
	Reached    Result = "reached"
	NotReached Result = "not-reached"
	Unknown    Result = "unknown" // there was no attempt, or it proves nothing
)

// Hop is one step on the way.
type Hop struct {
	Kind     Kind               `json:"kind"`
	Status   finding.Status     `json:"status"`
	Reason   Reason             `json:"reason,omitempty"`
	Summary  string             `json:"summary"`
	Evidence []finding.Evidence `json:"evidence"`
	Advice   string             `json:"advice,omitempty"`
	Commands []string           `json:"commands,omitempty"` // together, the smallest change that opens the hop
}

// Kind is what decides at a Hop.
type Kind string

// The kinds of hops.
const (
	KindPod      Kind = "pod"
	KindName     Kind = "name"
	KindService  Kind = "service"
	KindRoute    Kind = "route"
	KindNAT      Kind = "nat"
	KindFilter   Kind = "filter"
	KindLink     Kind = "link"
	KindSetting  Kind = "setting"
	KindNetwork  Kind = "network" // the way beyond this node
	KindPolicy   Kind = "policy"
	KindListener Kind = "listener"
	KindAttempt  Kind = "attempt"
	KindMTU      Kind = "mtu"
)

// Reason says what is wrong at a hop. docs/trace.md lists them.
type Reason string

// The reasons why a target is not reached.
const (
	NoSuchName    Reason = "no-such-name"
	Nameserver    Reason = "nameserver"
	NoSuchAddress Reason = "no-such-address"
	ServicePort   Reason = "service-port"
	NoEndpoints   Reason = "no-endpoints"
	TargetPort    Reason = "target-port"
	ServiceProxy  Reason = "service-proxy"
	NoRoute       Reason = "no-route"
	WrongRoute    Reason = "wrong-route"
	NoHost        Reason = "no-host"
	NoMasquerade  Reason = "no-masquerade"
	Redirected    Reason = "redirected"
	Untracked     Reason = "untracked"
	Firewall      Reason = "firewall"
	NetworkPolicy Reason = "network-policy"
	Link          Reason = "link"
	Setting       Reason = "setting"
	NoListener    Reason = "no-listener"
	LoopbackOnly  Reason = "loopback-only"
	Refused       Reason = "refused"
	MTU           Reason = "mtu"
	BeyondNode    Reason = "beyond-node"
	Unexplained   Reason = "unexplained"
)

// The reasons why the result is unknown.
const (
	WrongNode  Reason = "wrong-node"
	NotRoot    Reason = "not-root"
	NotRunning Reason = "not-running"
	NotTried   Reason = "not-tried"
	SilentUDP  Reason = "silent-udp"
	Sidecar    Reason = "sidecar"
)

func newHop(kind Kind, status finding.Status, reason Reason, format string, args ...any) Hop {
	summary := fmt.Sprintf(format, args...)
	return Hop{Kind: kind, Status: status, Reason: reason, Summary: summary, Evidence: []finding.Evidence{}}
}

func pass(kind Kind, format string, args ...any) Hop {
	return newHop(kind, finding.Pass, "", format, args...)
}

func skip(kind Kind, format string, args ...any) Hop {
	return newHop(kind, finding.Skip, "", format, args...)
}

func fail(kind Kind, reason Reason, format string, args ...any) Hop {
	return newHop(kind, finding.Fail, reason, format, args...)
}

func warn(kind Kind, reason Reason, format string, args ...any) Hop {
	return newHop(kind, finding.Warn, reason, format, args...)
}

func unknown(kind Kind, reason Reason, format string, args ...any) Hop {
	return newHop(kind, finding.Unknown, reason, format, args...)
}

func (h Hop) with(source, format string, args ...any) Hop {
	h.Evidence = append(h.Evidence, finding.Evidence{Source: source, Detail: fmt.Sprintf(format, args...)})
	return h
}

func (h Hop) advise(format string, args ...any) Hop {
	h.Advice = fmt.Sprintf(format, args...)
	return h
}

func (h Hop) run(commands ...string) Hop {
	h.Commands = append(h.Commands, commands...)
	return h
}

func (h Hop) fails() bool { return h.Status == finding.Fail }
