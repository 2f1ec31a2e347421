package host

import (
	"testing"

	"kdoctor/internal/facts"
)

func TestNeedsMark(t *testing.T) {
	const ciliumProxy, wgQuick, vrf = 2005, 51820, 10
	rules := []facts.PolicyRule{
		{Table: ciliumProxy, Mark: 0xa00, Mask: 0xf00},
		{Table: wgQuick, Mark: wgQuick, Mask: ^uint32(0), Not: true},
		{Table: facts.TableMain, Mark: 0x80000, Mask: 0xff0000},
		{Table: facts.TableMain},
	}
	for table, want := range map[int]bool{ciliumProxy: true, wgQuick: false, facts.TableMain: false, vrf: false} {
		if got := needsMark(rules, table); got != want {
			t.Errorf("table %d: got %v", table, got)
		}
	}
}
