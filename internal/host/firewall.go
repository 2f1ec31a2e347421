package host

import (
	"context"
	"os"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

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
	var nftChains, filterTable, iptablesChains []facts.Chain
	var group parallel.Group
	if nft := r.FS.Which("nft"); nft != "" {
		group.Go(func() { nftChains, filterTable = nftTables(ctx, nft) })
	}
	if save := r.FS.Which("iptables-save"); save != "" {
		output, _ := Output(ctx, save, "-t", "filter")
		iptablesChains = conf.IptablesChains(output)
	}
	group.Wait()
	// iptables-save knows its own matches better, but refuses a table that nft has written to.
	for _, chain := range filterTable {
		if len(iptablesChains) == 0 || chain.Name != "INPUT" && chain.Name != "FORWARD" && !strings.HasPrefix(chain.Name, "KUBE-") {
			nftChains = append(nftChains, chain)
		}
	}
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
func nftTables(ctx context.Context, nft string) (chains, filterTable []facts.Chain) {
	for _, table := range ipv4Tables() {
		ofIptables := table.family == "ip" && strings.Contains(" filter nat mangle raw security ", " "+table.name+" ")
		if table.name == "kube-proxy" || facts.NetworkAddon(table.name) != "" || ofIptables && table.name != "filter" {
			continue
		}
		output, _ := Output(ctx, nft, "--json", "list", "table", table.family, table.name)
		if ofIptables {
			filterTable = conf.NftChains(output)
		} else {
			chains = append(chains, conf.NftChains(output)...)
		}
	}
	return chains, filterTable
}

type nftTable struct{ family, name string }

// ipv4Tables asks the kernel, which is far quicker than starting nft.
func ipv4Tables() (tables []nftTable) {
	messages, _ := consistent(func() ([][]byte, error) { // it fails on a kernel without nftables
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP)
		request.AddData(&nl.Nfgenmsg{})
		return request.Execute(unix.NETLINK_NETFILTER, 0)
	})
	for _, message := range messages {
		family := map[byte]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_INET: "inet"}[message[0]]
		attributes, _ := nl.ParseRouteAttrAsMap(message[nl.SizeofNfgenmsg:])
		if name, ok := attributes[unix.NFTA_TABLE_NAME]; ok && family != "" {
			tables = append(tables, nftTable{family, unix.ByteSliceToString(name.Value)})
		}
	}
	return tables
}
