package check

// Aliases of findings about nodes. silent is followed by the node's name.
const (
	Unregistered = "unregistered"
	Silent       = "silent "
)
