package check

// FromPods is the alias of a firewall finding that also cuts pods off.
const FromPods = "from pods"
