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

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// Firewall reads the IPv4 packet filter with nft and iptables-save, whichever are installed. It
// lists table by table, since those of iptables and of kube-proxy can be huge.
func (r Reader) Firewall(ctx context.Context) facts.Fact[facts.Firewall] {
	if os.Geteuid() != 0 {
		return facts.Missing[facts.Firewall](rootfs.OutcomeOf(os.ErrPermission))
	}
	var firewall facts.Firewall
	tables := ipv4Tables()
	for _, table := range tables {
		ofIptables := table.family == "ip" && slices.Contains([]string{"filter", "nat", "mangle", "raw", "security"}, table.name)
		if table.name == "kube-proxy" || facts.NetworkAddon(table.name) != "" || ofIptables {
			continue
		}
		output, err := r.list(ctx, "nft", "--json", "list", "table", table.family, table.name)
		if firewall.Chains = append(firewall.Chains, conf.NftChains(output)...); err != nil && slices.Contains(ipv4Tables(), table) {
			firewall.Unlisted = append(firewall.Unlisted, redact.Line("table "+table.family+" "+table.name+": "+err.Error()))
		}
	}
	chains, err := r.filterTable(ctx, slices.Contains(tables, nftTable{"ip", "filter"}))
	if firewall.Chains = append(firewall.Chains, chains...); err != nil {
		firewall.Unlisted = append(firewall.Unlisted, redact.Line("table ip filter: "+err.Error()))
	}
	if ctx.Err() != nil {
		return facts.Missing[facts.Firewall](facts.Outcome{State: facts.TimedOut, Error: "listing the rules took too long"})
	}
	for _, chain := range firewall.Chains {
		if chain.Table == "firewalld" || chain.Name == "INPUT_ZONES" {
			firewall.Manager = "firewalld"
		} else if chain.Name == "ufw-user-input" && firewall.Manager == "" {
			firewall.Manager = "ufw"
		}
	}
	return facts.Known(firewall)
}

// filterTable prefers iptables-save, which knows its own matches better. That refuses a table that
// nft has written to, and its legacy form does not see nftables at all.
func (r Reader) filterTable(ctx context.Context, inNftables bool) ([]facts.Chain, error) {
	inLegacy := slices.Contains(strings.Fields(r.FS.Text("/proc/net/ip_tables_names")), "filter")
	if !inNftables && !inLegacy {
		return nil, nil
	}
	saved, saveErr := r.list(ctx, "iptables-save", "-t", "filter")
	chains := conf.IptablesChains(saved)
	if !inNftables {
		return chains, saveErr
	} else if len(chains) > 0 && bytes.Contains(saved, []byte(" (nf_tables) ")) && !bytes.Contains(saved, []byte("incompatible")) {
		return chains, nil
	}
	listed, err := r.list(ctx, "nft", "--json", "list", "table", "ip", "filter")
	if len(chains) == 0 {
		return conf.NftChains(listed), err
	}
	return append(slices.DeleteFunc(conf.NftChains(listed), func(chain facts.Chain) bool {
		return chain.Name == "INPUT" || chain.Name == "FORWARD" || strings.HasPrefix(chain.Name, "KUBE-")
	}), chains...), nil
}

// list runs a program that prints rules, and words its failure.
func (r Reader) list(ctx context.Context, program string, args ...string) ([]byte, error) {
	path := r.FS.Which(program)
	if path == "" {
		return nil, errors.New(program + " is not installed")
	}
	output, err := proc.Output(ctx, path, args...)
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		said, _, _ := strings.Cut(strings.TrimSpace(string(exit.Stderr)), "\n")
		err = errors.New(program + " failed: " + cmp.Or(said, exit.Error()))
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
	for _, message := range messages {
		family := map[byte]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_INET: "inet"}[message[0]]
		attributes, _ := nl.ParseRouteAttrAsMap(message[nl.SizeofNfgenmsg:])
		if name, ok := attributes[unix.NFTA_TABLE_NAME]; ok && family != "" {
			tables = append(tables, nftTable{family, unix.ByteSliceToString(name.Value)})
		}
	}
	return tables
}
