package host

import (
	"context"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
)

// daemons asks the programs that set up the machine's network, if it has them.
func (r reader) daemons(ctx context.Context) facts.Daemons {
	var daemons facts.Daemons
	if r.resolvConfOwner(r.FS.Stat(resolvConfPath)) == facts.Resolved {
		daemons.Resolved = systemd.UnitState(ctx, r.FS, r.Bus, facts.Resolved+".service")
	}
	daemons.ManagedLinks = r.managedLinks(ctx)
	daemons.Balancers = r.balancers(ctx)
	return daemons
}

// balancers only add to the evidence, so one whose state systemd does not tell is left out.
func (r reader) balancers(ctx context.Context) []facts.Balancer {
	var balancers []facts.Balancer
	for _, name := range []string{facts.Keepalived, facts.HAProxy} {
		if r.FS.Which(name) == "" {
			continue
		}
		unit := systemd.UnitState(ctx, r.FS, r.Bus, name+".service")
		if !unit.OK() || unit.Value.Load == "not-found" {
			continue
		}
		balancer := facts.Balancer{Unit: unit.Value}
		if !unit.Value.Running() && unit.Value.ExitStatus != 0 {
			_, balancer.FailedRun = systemd.Journal(ctx, r.FS, unit.Value)
		}
		balancers = append(balancers, balancer)
	}
	return balancers
}

// managedLinks asks nmcli, since NetworkManager's own files hold passwords.
func (r reader) managedLinks(ctx context.Context) facts.Fact[[]facts.ManagedLink] {
	absent := facts.Missing[[]facts.ManagedLink](facts.Outcome{State: facts.Absent})
	nmcli := r.FS.Which("nmcli")
	if nmcli == "" {
		return absent
	}
	unit := systemd.UnitState(ctx, r.FS, r.Bus, facts.NetworkManager+".service")
	if !unit.Value.Running() {
		return absent
	}
	// A lost collector would keep every fix from running.
	deadline, _ := ctx.Deadline()
	limited, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	output, err := proc.Output(limited, nmcli, "--terse", "--escape", "no", "--fields", "DEVICE,STATE,CONNECTION", "device")
	switch {
	case err == nil:
		return facts.Known(parseManagedLinks(string(output)))
	case limited.Err() != nil:
		return facts.Missing[[]facts.ManagedLink](facts.Outcome{State: facts.TimedOut, Error: "nmcli did not answer"})
	}
	return facts.Missing[[]facts.ManagedLink](facts.Outcome{State: facts.Failed, Error: "nmcli: " + redact.Line(err.Error())})
}

// parseManagedLinks leaves out the links that NetworkManager ignores, or only watches.
func parseManagedLinks(output string) []facts.ManagedLink {
	var links []facts.ManagedLink
	for line := range strings.Lines(output) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		state, connection, _ := strings.Cut(rest, ":")
		connecting := strings.HasPrefix(state, "connecting") && !strings.Contains(state, "externally")
		if connecting || state == "connected" {
			links = append(links, facts.ManagedLink{Name: name, Connection: redact.Line(connection), Connecting: connecting})
		}
	}
	return links
}
