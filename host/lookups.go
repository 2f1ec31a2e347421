package host

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/task"
)

// maxNameservers is how many lines of resolv.conf a resolver uses.
const maxNameservers = 3

// lookups asks every nameserver about a name at once, and remembers the answers.
type lookups struct {
	dialer      probe.Dialer
	nameservers facts.Settings
	asked       []string

	mutex     sync.Mutex
	answers   []facts.DNSAnswer
	addresses map[string]string
}

func newLookups(dialer probe.Dialer, resolver facts.Resolver) *lookups {
	used := resolver.Nameservers[:min(maxNameservers, len(resolver.Nameservers))]
	return &lookups{dialer: dialer, nameservers: used, addresses: map[string]string{}}
}

func (l *lookups) start(ctx context.Context, group *task.Group, name string) {
	if name == "" || slices.Contains(l.asked, name) {
		return
	}
	l.asked = append(l.asked, name)
	for _, server := range l.nameservers {
		group.Go(func() {
			answer, addresses := l.dialer.DNS(ctx, server.Value, name)
			l.mutex.Lock()
			defer l.mutex.Unlock()
			l.answers = append(l.answers, facts.DNSAnswer{Probe: answer, Name: name})
			if len(addresses) > 0 {
				l.addresses[name] = addresses[0]
			}
		})
	}
}

func (l *lookups) addressOf(name string) string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.addresses[name]
}

// dial resolves as the runtime does. That waits five seconds for a silent first nameserver, so
// after one second a later server's answer is taken instead.
func (l *lookups) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if l.dialer.LocalOnly {
		return l.dialer.DialContext(ctx, network, address)
	}
	host, port, _ := net.SplitHostPort(address)
	resolved := make(chan error, 1)
	go func() {
		_, err := net.DefaultResolver.LookupHost(ctx, host)
		resolved <- err
	}()
	for {
		select {
		case err := <-resolved:
			if err != nil {
				return nil, err
			}
			return l.dialer.DialContext(ctx, network, address)
		case <-time.After(time.Second):
			if known := l.addressOf(host); known != "" {
				return l.dialer.DialContext(ctx, network, net.JoinHostPort(known, port))
			}
		}
	}
}
