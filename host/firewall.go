package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kdoctor/internal/conf/netfilter"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// firewall reads the IPv4 packet filter with nft and iptables-save, whichever are installed. It
// lists table by table, since those of iptables and of kube-proxy can be huge.
func (r reader) firewall(ctx context.Context) facts.Fact[facts.Firewall] {
	if os.Geteuid() != 0 {
		return facts.Missing[facts.Firewall](rootfs.OutcomeOf(os.ErrPermission))
	}
	var firewall facts.Firewall
	noteUnlisted := func(table nftTable, err error) {
		problem := "table " + table.family + " " + table.name + ": " + err.Error()
		firewall.Unlisted = append(firewall.Unlisted, redact.Line(problem))
	}
	tables := ipv4Tables()
	for _, table := range tables {
		if !table.isUserDefined() {
			continue
		}
		output, err := r.listRules(ctx, "nft", "--json", "list", "table", table.family, table.name)
		firewall.Chains = append(firewall.Chains, netfilter.NftChains(output)...)
		if err != nil && slices.Contains(ipv4Tables(), table) { // else it was deleted meanwhile
			noteUnlisted(table, err)
		}
	}
	filter := nftTable{family: "ip", name: "filter"}
	chains, err := r.filterTable(ctx, slices.Contains(tables, filter))
	firewall.Chains = append(firewall.Chains, chains...)
	if err != nil {
		noteUnlisted(filter, err)
	}
	firewall.Manager = managerOf(firewall.Chains)
	return facts.Known(firewall)
}

// isUserDefined leaves out the tables of iptables, of kube-proxy and of CNI plugins.
func (t nftTable) isUserDefined() bool {
	ofIptables := t.family == "ip" && slices.Contains([]string{"filter", "nat", "mangle", "raw", "security"}, t.name)
	return !ofIptables && t.name != "kube-proxy" && facts.NetworkAddon(t.name) == ""
}

// managerOf goes by the chains, since an installed manager may be switched off.
func managerOf(chains []facts.Chain) string {
	manager := ""
	for _, chain := range chains {
		if chain.Table == "firewalld" || chain.Name == "INPUT_ZONES" { // its nftables and iptables backends
			return "firewalld"
		}
		if chain.Name == "ufw-user-input" {
			manager = "ufw"
		}
	}
	return manager
}

// filterTable prefers iptables-save, which knows its own matches better. That refuses a table that
// nft has written to, and its legacy form does not see nftables at all.
func (r reader) filterTable(ctx context.Context, inNftables bool) ([]facts.Chain, error) {
	inLegacy := slices.Contains(strings.Fields(r.FS.Text("/proc/net/ip_tables_names")), "filter")
	if !inNftables && !inLegacy {
		return nil, nil
	}
	saved, saveErr := r.listRules(ctx, "iptables-save", "-t", "filter")
	chains := netfilter.IptablesChains(saved)
	if !inNftables {
		return chains, saveErr
	}
	sawNftables := bytes.Contains(saved, []byte(" (nf_tables) ")) && !bytes.Contains(saved, []byte("incompatible"))
	if len(chains) > 0 && sawNftables {
		return chains, nil
	}
	listed, err := r.listRules(ctx, "nft", "--json", "list", "table", "ip", "filter")
	if len(chains) == 0 {
		return netfilter.NftChains(listed), err
	}
	// Both tools saw rules. The chains that iptables makes are taken from iptables-save.
	native := slices.DeleteFunc(netfilter.NftChains(listed), func(chain facts.Chain) bool {
		return chain.Name == "INPUT" || chain.Name == "FORWARD" || strings.HasPrefix(chain.Name, "KUBE-")
	})
	return append(native, chains...), nil
}

// listRules runs a program that prints rules, and words its failure.
func (r reader) listRules(ctx context.Context, program string, args ...string) ([]byte, error) {
	path := r.FS.Which(program)
	if path == "" {
		return nil, errors.New(program + " is not installed")
	}
	output, err := proc.Output(ctx, path, args...)
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		firstLine, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n")
		err = errors.New(program + " failed: " + cmp.Or(firstLine, exit.Error()))
	}
	return output, err
}

type nftTable struct{ family, name string }

// ipv4Tables asks the kernel, which is far quicker than starting nft.
func ipv4Tables() (tables []nftTable) {
	messages, _ := consistent(func() ([][]byte, error) { // it fails on a kernel without nftables
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP)
		request.AddData(&nl.Nfgenmsg{})
		return request.Execute(unix.NETLINK_NETFILTER, 0)
	})
	families := map[byte]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_INET: "inet"}
	for _, message := range messages {
		family := families[message[0]]
		attributes, _ := nl.ParseRouteAttrAsMap(message[nl.SizeofNfgenmsg:])
		if name, ok := attributes[unix.NFTA_TABLE_NAME]; ok && family != "" {
			tables = append(tables, nftTable{family: family, name: unix.ByteSliceToString(name.Value)})
		}
	}
	return tables
}
