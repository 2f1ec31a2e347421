// Package packetfilter walks a packet through the rules of nftables and iptables. A test connection cannot
// replace that: one from the machine to itself is accepted where all others are dropped.
//
// It errs toward "not blocked": a rule that it cannot evaluate is assumed to let the packet through.
package packetfilter
