package check

// Aliases of findings about nodes. silent is followed by the node's name.
const (
	Unregistered = "unregistered"
	Silent       = "silent "
)

// UnreachableNodeAlias is the alias of the finding that a node's kubelet has stopped posting its status.
func UnreachableNodeAlias(node string) string { return Silent + node }
