package follow

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/lead"
	"kdoctor/internal/sys/probe"
)

// probeTime bounds each connection. The error has said already that the program got no answer.
const probeTime = 1200 * time.Millisecond

// examine looks at the thing that a lead names. It connects only to what the configuration names.
func (f Follower) examine(ctx context.Context, found *facts.Lead, p program) {
	sharesNetwork := p.isLocal && (p.hostNetwork || found.Error.OnHost)
	found.Elsewhere = !sharesNetwork
	mayConnect := sharesNetwork && len(found.SetIn) > 0
	switch {
	case found.Kind == facts.LeadPermission && f.Client != nil:
		f.examineRequest(ctx, found.Request)
	case found.Kind == facts.LeadPodAddresses:
		found.Reservations = f.reservations(ctx)
	case found.Kind == facts.LeadFile || found.Kind == facts.LeadProgram:
		f.examineFile(found, p)
	case found.Kind == facts.LeadHost && mayConnect && !f.Snapshot.NoNetwork:
		found.Probe = f.inTime(ctx, found.Name, lookUp)
	case found.Kind == facts.LeadAddress && mayConnect:
		found.Probe = f.inTime(ctx, found.Name, f.Run.Dialer.TCP)
	case found.Kind == facts.LeadCertificate && mayConnect:
		found.Probe = f.inTime(ctx, found.Name, f.certificateOf)
	}
}

func (f Follower) examineFile(found *facts.Lead, p program) {
	if found.Error.OnHost && !lead.IsInImage(*found) {
		p.isPod = false
	}
	path, mounted := p.onNode(found.Name)
	if path == "" || found.Kind == facts.LeadProgram && !mounted {
		return
	}
	if !strings.Contains(path, "/") {
		path = f.Run.FS.Which(path)
	}
	found.Unmounted = !mounted
	found.File = facts.File{Path: found.Name, Outcome: facts.Outcome{State: facts.Absent}}
	if path != "" {
		found.File = f.Run.FS.Stat(path)
	}
}

// inTime makes a probe. One that the end of the run cut short proves nothing, and counts as not made.
func (f Follower) inTime(ctx context.Context, target string, try func(context.Context, string) facts.Probe) facts.Probe {
	limited, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	watch := f.Run.Stopwatch()
	result := try(limited, target)
	if watch.CutShort(limited) {
		return facts.Probe{}
	}
	return result
}

func lookUp(ctx context.Context, name string) facts.Probe {
	_, err := net.DefaultResolver.LookupHost(ctx, name)
	return probe.Classify(name, err)
}

// certificateOf fetches a server's certificate. It trusts no CA, so the handshake ends there with nothing sent.
func (f Follower) certificateOf(ctx context.Context, address string) facts.Probe {
	conn, err := f.Run.Dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return probe.Classify(address, err)
	}
	defer conn.Close()
	host, _, _ := net.SplitHostPort(address)
	err = tls.Client(conn, &tls.Config{ServerName: host, RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	result := probe.Classify(address, err)
	if _, shown := errors.AsType[*tls.CertificateVerificationError](err); shown {
		result.Result, result.Detail = facts.Reached, ""
	}
	return result
}
