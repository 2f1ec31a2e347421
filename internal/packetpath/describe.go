package packetpath

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// mainPriority is that of the kernel's own rule for the main table.
const mainPriority = 32766

// ChainName names a chain in the terms of the command that lists it.
func ChainName(chain facts.Chain) string {
	if chain.Backend != "iptables" {
		return "nft " + chain.Family + " " + chain.Table + " " + chain.Name
	}
	program := cmp.Or(chain.Program, "iptables")
	if chain.Table != "filter" {
		program += " -t " + chain.Table
	}
	return program + " " + chain.Name
}

func (w *walker) routeHop(found route) Hop {
	hop := Hop{Kind: HopRoute, Route: found.entry, PolicyRule: found.rule, Link: found.hop.Link}
	switch {
	case found.rule == nil:
		hop.Where = "the routing tables"
		hop.Text = "no route"
	case found.entry == nil:
		hop.Where = "ip rule"
		hop.Text = ruleText(found.rule)
	default:
		hop.Where = "table " + tableName(found.entry.Table)
		hop.Text = routeText(found.entry)
		if found.rule.Priority != 0 && found.rule.Priority != mainPriority {
			hop.Text += ", by the rule " + ruleText(found.rule)
		}
	}
	hop.Owner = w.ownerOfRoute(found)
	return hop
}

func tableName(table int) string {
	names := map[int]string{facts.TableDefault: "default", facts.TableMain: "main", facts.TableLocal: "local"}
	return cmp.Or(names[table], strconv.Itoa(table))
}

// phrase is a line of ip's output.
type phrase []string

func (p *phrase) addIf(condition bool, words ...any) {
	if condition {
		*p = append(*p, strings.TrimSpace(fmt.Sprintln(words...)))
	}
}

// routeText writes a route as `ip route` does.
func routeText(route *facts.TableRoute) string {
	var words phrase
	words.addIf(route.Type != facts.RouteUnicast, route.Type)
	words.addIf(route.Destination.Bits() == 0, "default")
	words.addIf(route.Destination.IsSingleIP(), route.Destination.Addr())
	words.addIf(route.Destination.Bits() > 0 && !route.Destination.IsSingleIP(), route.Destination)
	for _, hop := range route.NextHops {
		words.addIf(len(route.NextHops) > 1, "nexthop")
		words.addIf(hop.Gateway.IsValid(), "via", hop.Gateway)
		words.addIf(hop.Link != "", "dev", hop.Link)
	}
	words.addIf(route.Metric != 0, "metric", route.Metric)
	words.addIf(route.MTU != 0, "mtu", route.MTU)
	return strings.Join(words, " ")
}

// ruleText writes a policy rule as `ip rule` does.
func ruleText(rule *facts.PolicyRule) string {
	words := phrase{strconv.Itoa(rule.Priority) + ":"}
	words.addIf(rule.Not, "not")
	words.addIf(rule.From.Bits() <= 0, "from all")
	words.addIf(rule.From.Bits() > 0, "from", rule.From)
	words.addIf(rule.To.Bits() > 0, "to", rule.To)
	words.addIf(rule.Mask == ^uint32(0), fmt.Sprintf("fwmark %#x", rule.Mark))
	words.addIf(rule.Mask != ^uint32(0) && rule.Mask != 0, fmt.Sprintf("fwmark %#x/%#x", rule.Mark, rule.Mask))
	words.addIf(rule.In != "", "iif", rule.In)
	words.addIf(rule.Out != "", "oif", rule.Out)
	words.addIf(rule.Protocol != 0, "ipproto", rule.Protocol)
	words.addIf(rule.SourcePorts[0] != 0, "sport", portsText(rule.SourcePorts))
	words.addIf(rule.DestinationPorts[0] != 0, "dport", portsText(rule.DestinationPorts))
	words.addIf(rule.Opaque, "...")
	words.addIf(rule.Type == facts.RouteUnicast, "lookup", tableName(rule.Table))
	words.addIf(rule.Type != facts.RouteUnicast, rule.Type)
	words.addIf(rule.Type == facts.RouteGoto, rule.Goto)
	words.addIf(rule.MinPrefix > 0, "suppress_prefixlength", rule.MinPrefix-1)
	return strings.Join(words, " ")
}

func portsText(ports [2]int) string {
	if ports[0] == ports[1] {
		return strconv.Itoa(ports[0])
	}
	return fmt.Sprint(ports[0], "-", ports[1])
}
