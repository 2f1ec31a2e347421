// Package packetpath follows a packet through one network namespace as the kernel would, and names the rule,
// route or setting that stops it. It reads only facts. docs/packet-path.md lists its limits.
//
//	network, firewall := gather.Network(ctx, "") // or snapshot.Node.Network and snapshot.Node.Firewall
//	paths := packetpath.New(network, firewall).Walk(packetpath.Packet{
//		Protocol:    packetpath.TCP,
//		Source:      netip.MustParseAddrPort("10.244.0.5:0"),
//		Destination: netip.MustParseAddrPort("10.96.0.10:53"),
//		In:          "veth1a2b3c",
//	})
//
// Walk returns one Path, or one for each random branch, such as each endpoint of a Service. A Path has up to
// three legs: the Request, its Reply, and for TCP the Data that follows. Each Leg has its Hops and an Outcome:
//
//   - Delivered: to a socket of this namespace, at Outcome.Destination. Whether one listens there is not modeled.
//   - Leaves: by Outcome.Link toward Outcome.NextHop, with the addresses after NAT. For a tunnel, walk the outer
//     packet as well: it is locally generated, has Outcome.Mark, and goes to the link's TunnelPort.
//   - Dropped or Rejected: by Outcome.Cause.
//   - Unsure: Outcome.Why says what the model does not know.
//
// Path.Outcome sums the legs up. A condition that the model cannot evaluate is tried both ways, and makes the
// outcome Unsure only if that changes it.
//
// Blocks asks less, and so needs less: whether the filters of one hook are certain to stop a packet of which only a
// part is known. It also works on older snapshots, for which Walk is Unsure.
package packetpath
