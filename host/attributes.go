package host

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// attributes are those of a netlink message, by type. They are read here where package netlink leaves some out.
// One that is absent reads as zero.
type attributes map[uint16][]byte

func attributesOf(data []byte) attributes {
	all := attributes{}
	parsed, _ := nl.ParseRouteAttr(data)
	for _, attribute := range parsed {
		all[attribute.Attr.Type&nl.NLA_TYPE_MASK] = attribute.Value
	}
	return all
}

func (a attributes) has(kind uint16) bool {
	_, found := a[kind]
	return found
}

func (a attributes) nested(kind uint16) attributes { return attributesOf(a[kind]) }

func (a attributes) text(kind uint16) string { return unix.ByteSliceToString(a[kind]) }

// number reads an integer in the machine's byte order, as rtnetlink has them.
func (a attributes) number(kind uint16) int { return numberIn(a[kind], binary.NativeEndian) }

// networkNumber reads one in the network's, as netfilter has them.
func (a attributes) networkNumber(kind uint16) int { return numberIn(a[kind], binary.BigEndian) }

func (a attributes) address(kind uint16) netip.Addr {
	addr, _ := netip.AddrFromSlice(a[kind])
	return addr
}

func numberIn(data []byte, order binary.ByteOrder) int {
	switch len(data) {
	case 1:
		return int(data[0])
	case 2:
		return int(order.Uint16(data))
	case 4:
		return int(order.Uint32(data))
	}
	return 0
}

// dump asks the kernel for all objects of a kind.
func dump(protocol, command int, data ...nl.NetlinkRequestData) ([][]byte, error) {
	return consistent(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(command, unix.NLM_F_DUMP)
		for _, part := range data {
			request.AddData(part)
		}
		return request.Execute(protocol, 0)
	})
}
