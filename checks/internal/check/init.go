package check

// HalfWay is the alias of an init that stopped before it started the kubelet.
const HalfWay = "before the kubelet"
