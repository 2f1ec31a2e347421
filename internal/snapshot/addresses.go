package snapshot

import (
	"cmp"
	"errors"
	"math/big"
	"net/netip"
	"slices"
)

// hostBits at the end of an address stay, since the first and the tenth address of a CIDR have a meaning.
const hostBits = 8

var (
	// No real host has an address in these: one is reserved for future use, the other for documentation.
	reservedIPv4 = netip.MustParsePrefix("240.0.0.0/4")
	reservedIPv6 = netip.MustParsePrefix("3fff::/20")

	// The checks assume this where no service CIDR is set, so what overlaps it must go on doing so.
	defaultServiceCIDR = netip.MustParsePrefix("10.96.0.0/12")
	linkLocalIPv6      = netip.MustParsePrefix("fe80::/64")
	uniqueLocalIPv6    = netip.MustParsePrefix("fc00::/7")
)

// addressMap moves each outermost network into a reserved range, and scrambles the addresses within it.
// A network that contained an address or another network still does.
type addressMap struct {
	key      hashKey
	networks map[netip.Prefix]bool
	moved    map[netip.Prefix]netip.Addr // the new start of each outermost network
}

func newAddressMap(key hashKey, found []netip.Prefix) (addressMap, error) {
	m := addressMap{key: key, networks: map[netip.Prefix]bool{}, moved: map[netip.Prefix]netip.Addr{}}
	var networks []netip.Prefix
	for _, network := range append(found, defaultServiceCIDR, linkLocalIPv6) {
		if isUniversal(network) {
			continue
		}
		bits := network.Bits()
		if !fits(network) {
			bits = network.Addr().BitLen()
		}
		network = netip.PrefixFrom(network.Addr(), min(bits, network.Addr().BitLen()-hostBits)).Masked()
		if !m.networks[network] {
			m.networks[network] = true
			networks = append(networks, network)
		}
	}
	// With the largest first, each is aligned. The order among equals must not tell the original.
	slices.SortFunc(networks, func(a, b netip.Prefix) int {
		if bySize := cmp.Compare(a.Bits(), b.Bits()); bySize != 0 {
			return bySize
		}
		return slices.Compare(key.sum(a.String()), key.sum(b.String()))
	})
	next := map[netip.Prefix]netip.Addr{reservedIPv4: reservedIPv4.Addr(), reservedIPv6: reservedIPv6.Addr()}
	for _, network := range networks {
		if m.outermost(network.Addr()).IsValid() {
			continue
		}
		reserved := reservedFor(network)
		if network.Overlaps(defaultServiceCIDR) || network.Overlaps(linkLocalIPv6) || network.Bits() < reserved.Bits() {
			m.moved[network] = network.Addr()
			continue
		}
		start := next[reserved]
		if !reserved.Contains(start) || isUniversal(netip.PrefixFrom(start, start.BitLen())) {
			return m, errors.New("the networks are too many and too large for a reserved range")
		}
		m.moved[network] = start
		next[reserved] = after(netip.PrefixFrom(start, network.Bits()))
	}
	return m, nil
}

func reservedFor(network netip.Prefix) netip.Prefix {
	if network.Addr().Is4() {
		return reservedIPv4
	}
	return reservedIPv6
}

// fits reports whether a network is small enough to be moved, or else is private and can stay where it is.
func fits(network netip.Prefix) bool {
	if network.Addr().Is4() {
		return network.Bits() >= 8
	}
	isPrivate := uniqueLocalIPv6.Contains(network.Addr()) && network.Bits() >= uniqueLocalIPv6.Bits()
	return isPrivate || network.Bits() > reservedIPv6.Bits()
}

// isUniversal reports whether a network is the same everywhere, as 127.0.0.1, a netmask and 0.0.0.0/0 are.
func isUniversal(network netip.Prefix) bool {
	addr := network.Addr()
	first := addr.AsSlice()[0]
	switch {
	case addr.IsLoopback(), addr.IsMulticast(), first == 0, first == 0xff:
		return true
	case addr.Is4() && addr.IsLinkLocalUnicast():
		return true
	}
	return !fits(network) && network == network.Masked()
}

// after returns the first address beyond a network.
func after(network netip.Prefix) netip.Addr {
	raw := network.Addr().AsSlice()
	size := new(big.Int).Lsh(big.NewInt(1), uint(network.Addr().BitLen()-network.Bits()))
	next, _ := netip.AddrFromSlice(size.Add(size, new(big.Int).SetBytes(raw)).FillBytes(raw))
	return next
}

// outermost returns the moved network that contains addr, or the zero value.
func (m addressMap) outermost(addr netip.Addr) netip.Prefix {
	for bits := range addr.BitLen() {
		network, _ := addr.Prefix(bits)
		if _, found := m.moved[network]; found {
			return network
		}
	}
	return netip.Prefix{}
}

// replace returns the new address of a network, which stays its first address if it was that.
func (m addressMap) replace(network netip.Prefix) netip.Addr {
	addr := network.Addr()
	if isUniversal(network) {
		return addr
	}
	outer := m.outermost(addr)
	original := addr.AsSlice()
	raw := m.moved[outer].AsSlice()
	// Each bit is flipped by a keyed hash of the bits before it, which keeps common prefixes common.
	atStart := false // all bits since the start of a network are zero
	for bit := outer.Bits(); bit < addr.BitLen(); bit++ {
		before, _ := addr.Prefix(bit)
		atStart = atStart || m.networks[before]
		leadsToServices := bit < defaultServiceCIDR.Bits() && before.Overlaps(defaultServiceCIDR)
		stays := atStart || leadsToServices || bit >= addr.BitLen()-hostBits
		mask := byte(0x80) >> (bit % 8)
		isSet := original[bit/8]&mask != 0
		flips := !stays && m.key.sum(before.String())[0]&1 == 1
		if isSet != flips {
			raw[bit/8] |= mask
		}
		atStart = atStart && !isSet
	}
	changed, _ := netip.AddrFromSlice(raw)
	return changed
}
