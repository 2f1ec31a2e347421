//go:build e2e

package packets

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/packetpath"
)

// counter returns a function that reads how often the kernel has stopped a packet for a cause, or nil if the kernel
// does not count that.
func (n *network) counter(cause packetpath.Hop) func() int {
	isForwarded := cause.Kind == packetpath.HopMTU && cause.Stops == packetpath.Rejected
	switch {
	case cause.Chain.Backend == "iptables":
		return func() int { return n.iptablesCounter(cause) }
	case cause.Chain.Backend == "nft" && cause.Number > 0 && !strings.Contains(cause.Text, "vmap"):
		return func() int { return n.nftCounter(cause) }
	case cause.Chain.Backend == "nft":
		return n.lossAround(cause)
	case strings.HasSuffix(cause.Where, "rp_filter"):
		return func() int { return n.statistic("IPReversePathFilter") }
	case strings.Contains(cause.Where, "forward"):
		return func() int { return n.statistic("InAddrErrors", "Ip6InAddrErrors") }
	case isForwarded:
		return func() int { return n.statistic("FragFails", "Ip6InTooBigErrors", "Ip6FragFails") }
	}
	return nil
}

func (n *network) firstNumber(pattern, text string) int {
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		n.t.Fatalf("no %s in:\n%s", pattern, text)
	}
	number, _ := strconv.Atoi(found[1])
	return number
}

func (n *network) iptablesCounter(cause packetpath.Hop) int {
	program := cause.Chain.Program
	if program == "" {
		program = "iptables"
	}
	saved := n.node.run("", program+"-save", "--counters", "-t", cause.Chain.Table)
	chain := regexp.QuoteMeta(cause.Chain.Name)
	if cause.Number == 0 {
		return n.firstNumber(`\n:`+chain+` DROP \[(\d+)`, saved)
	}
	rules := regexp.MustCompile(`\[\d+:\d+\] -A `+chain+` .*`).FindAllString(saved, -1)
	return n.firstNumber(`\[(\d+):\d+\] `+regexp.QuoteMeta(cause.Text)+`$`, rules[cause.Number-1])
}

func (n *network) nftCounter(cause packetpath.Hop) int {
	chain := cause.Chain
	listed := n.node.run("", "nft", "--handle", "list", "chain", chain.Family, chain.Table, chain.Name)
	return n.firstNumber(fmt.Sprintf(`packets (\d+) .* (drop|reject).* # handle %d\n`, cause.Handle), listed)
}

// lossAround counts packets just before and after a base chain, since a policy and a map's element have no counter.
func (n *network) lossAround(cause packetpath.Hop) func() int {
	const chain = "chain %s { type filter hook %s priority %d; meta l4proto { tcp, udp } counter; }\n"
	n.witnesses++
	table := fmt.Sprint("witness", n.witnesses)
	before := fmt.Sprintf(chain, "before", cause.Base.Hook, cause.Base.Priority-1)
	after := fmt.Sprintf(chain, "after", cause.Base.Hook, cause.Base.Priority+1)
	n.node.run("table inet "+table+" {\n"+before+after+"}", "nft", "-f", "-")
	return func() int {
		listed := n.node.run("", "nft", "list", "table", "inet", table)
		return n.firstNumber(`(?s)before.*?packets (\d+)`, listed) - n.firstNumber(`(?s)after.*?packets (\d+)`, listed)
	}
}

// statistic adds up some counters of the node's IP stack.
func (n *network) statistic(names ...string) (sum int) {
	var text []byte
	n.node.do(func() {
		for _, file := range []string{"snmp", "netstat", "snmp6"} {
			content, err := os.ReadFile("/proc/thread-self/net/" + file)
			must(n.t, err)
			text = append(text, content...)
		}
	})
	rows := strings.Split(string(text), "\n")
	for row, line := range rows {
		for column, name := range strings.Fields(line) {
			if !slices.Contains(names, name) {
				continue
			}
			// IPv6 has the value beside its name, and the others below.
			value := strings.Fields(line)[1]
			if column > 0 {
				value = strings.Fields(rows[row+1])[column]
			}
			number, _ := strconv.Atoi(value)
			sum += number
		}
	}
	return sum
}
