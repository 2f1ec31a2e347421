package host

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"

	"kdoctor/internal/conf/netfilter"
	"kdoctor/internal/facts"
)

// listBatch lists one of batches.
func (r reader) listBatch(ctx context.Context, batch []table) (listings []listing) {
	isTooLarge := func(t table) bool { return t.chains > maxTableChains && r.mayLeaveOut(t) }
	// Without one of them, the others tell nothing about a packet's path. And iptables-save loads all to list one.
	leaveOut := slices.ContainsFunc(batch, isTooLarge)
	together := batch[0].isOfIptables() && !leaveOut
	var all saved
	if together {
		all = r.save(ctx, batch[0])
	}
	for _, t := range batch {
		switch {
		case leaveOut && r.mayLeaveOut(t):
			listings = append(listings, listing{table: t, err: errTooLarge})
		case together:
			listings = append(listings, r.listIptables(ctx, t, all))
		case t.isOfIptables():
			listings = append(listings, r.listIptables(ctx, t, r.save(ctx, t, "-t", t.name)))
		default:
			listings = append(listings, r.listNft(ctx, t))
		}
	}
	return listings
}

func (r reader) listNft(ctx context.Context, t table) listing {
	listed := listing{table: t}
	output, err := r.listRules(ctx, "nft", "--json", "list", "table", t.family, t.name)
	if bytes.Count(output, []byte(`{"rule":`)) > maxTableRules && r.mayLeaveOut(t) {
		err = errTooLarge
	}
	if err == nil {
		listed.chains, listed.sets, err = netfilter.NftTable(output)
	}
	if err != nil && !r.wasDeleted(t) {
		listed.err = err
	}
	return listed
}

func (r reader) wasDeleted(t table) (deleted bool) {
	isSame := func(other table) bool { return other.family == t.family && other.name == t.name }
	err := r.inNamespace(func() { deleted = !slices.ContainsFunc(nftTables(), isSame) })
	return deleted && err == nil
}

// saved is the output of iptables-save.
type saved struct {
	output  []byte
	program string // what edits these tables
	err     error
}

// save runs the iptables-save of a table's family and backend. The plain one is for either backend.
func (r reader) save(ctx context.Context, t table, args ...string) saved {
	plain := t.family + "tables"
	program := plain + "-nft"
	if t.legacy {
		program = plain + "-legacy"
	}
	// Both are links to one program for each backend.
	if own := r.FS.Which(program + "-save"); own == "" || isSameFile(own, r.FS.Which(plain+"-save")) {
		program = plain
	}
	output, err := r.listRules(ctx, program+"-save", args...)
	if err == nil && bytes.Contains(output, []byte(" (nf_tables) ")) == t.legacy {
		return saved{err: errors.New(program + "-save is for the other backend")}
	}
	return saved{output: output, program: program, err: err}
}

// listIptables prefers iptables-save, which knows its own matches better. That refuses a table with rules of nft's
// own, and leaves out nft's base chains.
func (r reader) listIptables(ctx context.Context, t table, all saved) listing {
	section := netfilter.IptablesTable(all.output, t.name)
	if bytes.Count(section, []byte("\n-A ")) > maxTableRules && r.mayLeaveOut(t) {
		return listing{table: t, err: errTooLarge}
	}
	chains := netfilter.IptablesChains(section)
	for i := range chains {
		if all.program != "iptables" {
			chains[i].Program = all.program
		}
	}
	if t.legacy && len(chains) == 0 && all.err == nil {
		all.err = errors.New(all.program + "-save does not list it")
	}
	isWhole := all.err == nil && len(chains) > 0 && !bytes.Contains(all.output, []byte("# Table `"+t.name+"' "))
	if t.legacy || isWhole {
		return listing{table: t, chains: chains, err: all.err}
	}
	listed := r.listNft(ctx, t)
	if all.err != nil {
		return listed
	}
	listed.chains = slices.DeleteFunc(listed.chains, func(native facts.Chain) bool {
		return slices.ContainsFunc(chains, func(chain facts.Chain) bool { return chain.Name == native.Name })
	})
	listed.chains = append(listed.chains, chains...)
	return listed
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
