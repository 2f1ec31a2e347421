package controlplane

import (
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/capability"
)

const (
	// recentLog is how far back a log line still describes the present.
	recentLog = time.Minute
	// longestAPIRetry is how long a client that cannot use the API may go without logging another error.
	longestAPIRetry = 70 * time.Second
	// ongoingAPIError is how new the kubelet's error must be to count against a node that is Ready.
	ongoingAPIError = 10 * time.Second
)

// logOf returns the log of the kubelet, or of a static pod's running container.
func logOf(v *check.View, client string) facts.Log {
	if container := v.Node.Container(client); container != nil {
		return container.Log
	}
	if client == facts.KubeletName {
		return v.Node.Kubelet.Log
	}
	return facts.Log{}
}

// lastAPIError returns a recent line in which a running client fails to use the API.
func lastAPIError(v *check.View, client string) facts.LogLine {
	log := logOf(v, client)
	// Connections to other things fail with the same words, so only lines about API requests count.
	log.Lines = check.Filter(log.Lines, func(line facts.LogLine) bool {
		aboutRuntime := client == facts.KubeletName && check.MentionsAny(line.Text, "rpc error")
		return !aboutRuntime && check.MentionsAny(line.Text,
			"lease", "failed to list", "failed to watch", "node status", "register node", "resource lock")
	})
	return check.FindLogLine(log, v.Taken.Add(-longestAPIRetry), capability.ConnectionErrors()...)
}

// isConnected reports whether a client runs and uses the API, as far as can be seen.
func isConnected(v *check.View, client string) bool {
	if client == facts.KubeletName {
		return isKubeletConnected(v)
	}
	if client == facts.APIServer {
		// The API server reloads its certificates by itself, so a bad file breaks it without a restart.
		if admin := v.Node.Kubeconfig(facts.Admin); admin != nil && admin.Probe.Failed() {
			return false
		}
	}
	if !v.ComponentWorks(client) {
		return false
	}
	if Leads(v, client) {
		return true
	}
	// A standby renews nothing. It is taken to work unless it logs errors or leaves a free lease untaken.
	lease, known := LeaseOf(v, client)
	if known && !lease.HeldAt(v.Cluster.ServerTime) {
		return false
	}
	return lastAPIError(v, client).Text == ""
}

func isKubeletConnected(v *check.View) bool {
	if !v.Node.KubeletWorks() {
		return false
	}
	apiError := lastAPIError(v, facts.KubeletName)
	if apiError.Text == "" {
		return true
	}
	// The errors have stopped and the node is Ready, so the kubelet has reconnected.
	node := v.OwnNode()
	return node != nil && facts.NodeIsReady(node) && !v.RecentByNodeClock(ongoingAPIError, apiError.Time)
}

// startedBefore reports whether a client works, and started before a file last changed or was removed.
// A fault in that file then breaks nothing until the client restarts.
func startedBefore(v *check.View, client string, file facts.File) bool {
	started := v.StartedAt(client)
	if client == facts.KubeletName {
		started = v.Node.Kubelet.Unit.Value.Started
	}
	if started.IsZero() || !isConnected(v, client) {
		return false
	}
	return file.Changed.IsZero() || started.Before(file.Changed)
}

// isCriticalClient reports whether the cluster needs a client to work.
func isCriticalClient(v *check.View, client string) bool {
	if manifest := v.Node.Manifest(client); manifest != nil {
		return isCritical(*manifest)
	}
	if client == facts.Admin {
		return v.Node.Role == facts.RoleControlPlane
	}
	return client == facts.KubeletName
}

// breaksClient reports whether a fault in a file breaks, right now, a client that the cluster needs.
func breaksClient(v *check.View, client string, file facts.File) bool {
	return isCriticalClient(v, client) && !startedBefore(v, client, file)
}

// FilesOf lists the files that a client reads only when it starts.
func FilesOf(v *check.View, client string) []facts.File {
	var files []facts.File
	if k := v.Node.Kubeconfig(client); k != nil {
		files = append(files, k.File)
	}
	if manifest := v.Node.Manifest(client); manifest != nil {
		for _, path := range manifest.Paths {
			files = append(files, path.Host)
		}
	}
	return files
}
