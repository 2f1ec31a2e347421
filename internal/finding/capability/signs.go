package capability

// NoAnswerErrors lists, in lower case, what Kubernetes components log when their server does not answer.
func NoAnswerErrors() []string {
	return []string{"dial tcp", "connection refused", "connection reset", "i/o timeout", "deadline exceeded", "client.timeout"}
}

// ConnectionErrors lists, in lower case, what Kubernetes components log when they cannot use their server.
func ConnectionErrors() []string {
	return append(NoAnswerErrors(),
		// One side rejected the other.
		"x509:", "unauthorized", "provide credentials", "is forbidden",
		// The component gave up on the API server or on etcd. The API server's post-start hooks fail without etcd.
		"leaderelection lost", "leader election lost", "failed to wait for apiserver",
		"error creating leases", "storage backend", "poststarthook",
	)
}

// ClientErrors adds to ConnectionErrors those about a local socket or any other server.
func ClientErrors() []string {
	return append(ConnectionErrors(), "dial unix", "connection error", "server is not initialized yet",
		"failed to sync configmap cache", "failed to sync secret cache")
}

// PassingErrors lists what may end by itself while a machine starts: a server, a route or a file is yet to come.
func PassingErrors() []string {
	return append(ClientErrors(), "no such file", "no such host", "unreachable", "timed out", "dial ")
}

// DamagedDatabaseErrors lists, in lower case, what bbolt says of a damaged file. etcd and containerd both use it.
func DamagedDatabaseErrors() []string {
	return []string{
		"invalid database", "checksum error", "file size too small", "freepages:", "invalid freelist", "already freed",
		"assertion failed: page", "invalid page type", "above high water mark",
	}
}

// AnyError is the signs of a fault that can show as any error, such as the wrong manifest being run.
func AnyError() []string { return []string{""} }
