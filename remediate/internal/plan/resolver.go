package plan

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/remediate/internal/step"
)

const hostsFile = "/etc/hosts"

func (p *planner) addLocalhost() error {
	return p.files.Edit(hostsFile, appendMissing("127.0.0.1 localhost"))
}

// setNameserver configures the program that writes resolv.conf, if there is one.
func (p *planner) setNameserver(ctx context.Context) error {
	server := p.Request.Nameserver
	if err := p.probeNameserver(ctx, server); err != nil && !p.Request.Force {
		return err
	}
	resolver := p.node.Resolver
	switch resolver.Owner {
	case facts.Resolved:
		p.note("systemd-resolved owns %s, so the server goes into its configuration.", resolver.Path)
		p.add(step.RestartingRuntime, &step.UnitRestart{Unit: resolvedUnit})
		dropIn := "[Resolve]\nDNS=" + server + "\n"
		return p.files.Edit("/etc/systemd/resolved.conf.d/kdoctor.conf", step.Overwrite([]byte(dropIn)))
	case facts.NetworkManager:
		p.note("NetworkManager owns %s, so the server goes into its configuration, "+
			"where it overrides those of each connection.", resolver.Path)
		reload := []string{"systemctl", "reload", "NetworkManager.service"}
		p.add(step.RestartingRuntime, &step.Command{Do: reload, Undo: reload})
		dropIn := "[global-dns-domain-*]\nservers=" + server + "\n"
		return p.files.Edit("/etc/NetworkManager/conf.d/kdoctor-dns.conf", step.Overwrite([]byte(dropIn)))
	case "resolvconf":
		return fmt.Errorf("resolvconf writes %s, so an edit would not last: "+
			"add dns-nameservers to the interface's configuration", resolver.Path)
	}
	if len(resolver.Nameservers) > 0 && resolver.Nameservers[0].Value == server {
		return nil
	}
	return p.files.Edit(resolver.Path, func(data []byte) ([]byte, error) {
		return p.withFirstNameserver(data, server), nil
	})
}

// probeNameserver accepts "no such host", which shows that the server is there.
func (p *planner) probeNameserver(ctx context.Context, server string) error {
	name := "localhost"
	if len(p.node.Registries) > 0 {
		name, _, _ = strings.Cut(p.node.Registries[0].Host, ":")
	}
	ctx, cancel := context.WithTimeout(ctx, p.ProbeTimeout)
	defer cancel()
	answer, _ := p.Dialer.DNS(ctx, server, name)
	if answer.NoAnswer() && answer.Result != facts.NoSuchHost {
		return fmt.Errorf("nameserver %s does not answer (%s); --force sets it anyway", server, answer.Detail)
	}
	return nil
}

func (p *planner) withFirstNameserver(data []byte, server string) []byte {
	resolver := p.node.Resolver
	for _, line := range slices.Concat(resolver.Malformed, resolver.Nameservers) {
		addr, _ := netip.ParseAddr(line.Value)
		isDeadStub := addr.IsLoopback() && !p.answers(line.Value)
		// The kubelet refuses a nameserver line without an address.
		if line.Value == "" || line.Value == server || isDeadStub {
			data = conf.EditLine(data, line.Line, func(text string) string { return "# " + text })
		}
	}
	if len(resolver.Nameservers) == 0 {
		return conf.AppendLines(data, "nameserver "+server)
	}
	return conf.InsertLines(data, resolver.Nameservers[0].Line-1, "nameserver "+server)
}

func (p *planner) answers(server string) bool {
	return slices.ContainsFunc(p.node.Resolver.Answers, func(answer facts.DNSAnswer) bool {
		return answer.Target == server && !answer.Failed()
	})
}
