package host

import (
	"context"
	"os"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/parallel"
	"kdoctor/internal/rootfs"
)

// Firewall reads the IPv4 packet filter with nft and iptables-save, whichever are installed.
func (r Reader) Firewall(ctx context.Context) facts.Fact[facts.Firewall] {
	if os.Geteuid() != 0 {
		return facts.Missing[facts.Firewall](rootfs.OutcomeOf(os.ErrPermission))
	}
	var nftChains, iptablesChains []facts.Chain
	var group parallel.Group
	if nft := r.FS.Which("nft"); nft != "" {
		group.Go(func() { nftChains = nftTables(ctx, nft) })
	}
	if save := r.FS.Which("iptables-save"); save != "" {
		output, _ := Output(ctx, save, "-t", "filter")
		iptablesChains = conf.IptablesChains(output)
	}
	group.Wait()
	if ctx.Err() != nil {
		return facts.Missing[facts.Firewall](facts.Outcome{State: facts.TimedOut, Error: "listing the rules took too long"})
	}
	firewall := facts.Firewall{Chains: append(nftChains, iptablesChains...)}
	for _, chain := range firewall.Chains {
		if chain.Table == "firewalld" || chain.Name == "INPUT_ZONES" {
			firewall.Manager = "firewalld"
		} else if chain.Name == "ufw-user-input" && firewall.Manager == "" {
			firewall.Manager = "ufw"
		}
	}
	return facts.Known(firewall)
}

// nftTables lists table by table, since those of iptables and of kube-proxy can be huge.
func nftTables(ctx context.Context, nft string) []facts.Chain {
	var chains []facts.Chain
	tables, _ := Output(ctx, nft, "list", "tables")
	for _, line := range conf.Lines(tables) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[1] != "ip" && fields[1] != "inet" {
			continue
		}
		ofIptables := fields[1] == "ip" && strings.Contains(" filter nat mangle raw security ", " "+fields[2]+" ")
		if fields[2] == "kube-proxy" || facts.NetworkAddon(fields[2]) != "" || ofIptables && fields[2] != "filter" {
			continue
		}
		output, _ := Output(ctx, nft, "--json", "list", "table", fields[1], fields[2])
		for _, chain := range conf.NftChains(output) {
			if !ofIptables || chain.Name != "INPUT" && chain.Name != "FORWARD" && !strings.HasPrefix(chain.Name, "KUBE-") {
				chains = append(chains, chain)
			}
		}
	}
	return chains
}
