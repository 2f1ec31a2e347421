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

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// Unless every rule is asked for, these bound what is read: the tables of kube-proxy can be huge.
const (
	maxTableChains = 1000
	maxTableRules  = 5000
	maxSetElements = 5000
)

var errTooLarge = errors.New("the rules are too many for a snapshot")

// firewall reads every table with nft and iptables-save, whichever are installed. It starts no program for a
// backend or a family that has no table.
func (r reader) firewall(ctx context.Context) facts.Fact[facts.Firewall] {
	if os.Geteuid() != 0 {
		return facts.Missing[facts.Firewall](rootfs.OutcomeOf(os.ErrPermission))
	}
	var tables []table
	if err := r.inNamespace(func() { tables = append(nftTables(), legacyTables()...) }); err != nil {
		return facts.Missing[facts.Firewall](rootfs.OutcomeOf(err))
	}
	firewall := facts.Firewall{AllTables: true}
	listings := task.Map(batches(tables), func(batch []table) []listing { return r.listBatch(ctx, batch) })
	for _, listed := range slices.Concat(listings...) {
		addListing(&firewall, listed)
	}
	// Without its sets, a rule only becomes one that may match.
	_ = r.inNamespace(func() { firewall.Sets = append(firewall.Sets, ipsets(firewall.Chains)...) })
	for i := range firewall.Sets {
		if set := &firewall.Sets[i]; len(set.Elements) > maxSetElements && !r.EveryRule {
			set.Elements = nil
			set.Opaque = true
		}
	}
	firewall.Manager = managerOf(firewall.Chains)
	return facts.Known(firewall)
}

// listing is what one table holds, or why that is not known.
type listing struct {
	table  table
	chains []facts.Chain
	sets   []facts.Set
	err    error
}

func addListing(firewall *facts.Firewall, listed listing) {
	firewall.Chains = append(firewall.Chains, listed.chains...)
	firewall.Sets = append(firewall.Sets, listed.sets...)
	if listed.err == nil {
		return
	}
	reason := redact.Line(listed.err.Error())
	unread := facts.UnreadTable{Family: listed.table.family, Table: listed.table.name, Reason: reason}
	firewall.Unread = append(firewall.Unread, unread)
	if listed.table.isHostFilter() && listed.table.family != "ip6" {
		problem := "table " + unread.Family + " " + unread.Table + ": " + unread.Reason
		firewall.Unlisted = append(firewall.Unlisted, redact.Line(problem))
	}
}

// mayLeaveOut reports whether a table is read only while it is small.
func (r reader) mayLeaveOut(t table) bool { return !r.EveryRule && !t.isHostFilter() }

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

// listRules runs a program that prints rules, and words its failure.
func (r reader) listRules(ctx context.Context, program string, args ...string) (output []byte, err error) {
	path := r.FS.Which(program)
	if path == "" {
		return nil, errors.New(program + " is not installed")
	}
	if enterErr := r.inNamespace(func() { output, err = proc.Output(ctx, path, args...) }); enterErr != nil {
		return nil, enterErr
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		firstLine, _, _ := strings.Cut(string(bytes.TrimSpace(exit.Stderr)), "\n")
		err = errors.New(program + " failed: " + cmp.Or(firstLine, exit.Error()))
	}
	return output, err
}
