package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
)

// slowDiscovery is longer than the controller-manager takes to sign cluster-info for a new token.
const slowDiscovery = 5 * time.Second

// applyRunningJoin notes a kubeadm join that runs now. One that hangs in discovery has written no file yet, so its
// arguments stand in for --join.
func (r reader) applyRunningJoin(files *Files) {
	node := &files.Node
	if !r.FS.Live() || node.Kubeadm.Path == "" || r.FS.Stat(node.KubeletClientStore()).Exists() {
		return
	}
	pid, words := r.runningKubeadm()
	if !slices.Contains(words, "join") {
		return
	}
	node.Joining = proc.StartTime(r.FS, pid)
	if node.Stage == facts.StageUninitialized && files.Join.Endpoint == "" && time.Since(node.Joining) > slowDiscovery {
		files.Join = joinRequestOf(words[slices.Index(words, "join")+1:])
	}
}

// initRuns reports whether kubeadm init runs now. It gives up minutes after it has written admin.conf.
func (r reader) initRuns() bool {
	const longestInit = 15 * time.Minute
	if !r.FS.Live() || time.Since(r.FS.Stat(facts.KubernetesDir+"/admin.conf").Modified) > longestInit {
		return false
	}
	_, words := r.runningKubeadm()
	return slices.Contains(words, "init") && !slices.Contains(words, "phase")
}

// runningKubeadm returns no words unless root has started it. Any user can give a process that name, and must not choose
// where root connects to.
func (r reader) runningKubeadm() (pid int, words []string) {
	pid = proc.Find(r.FS, "kubeadm")
	// The first UID is the real one, which a setuid program leaves as it is.
	if !strings.Contains(r.FS.Text(fmt.Sprintf("/proc/%d/status", pid)), "\nUid:\t0\t") {
		return 0, nil
	}
	for _, argument := range proc.Arguments(r.FS, pid) {
		words = append(words, argument.Value)
	}
	return pid, words
}

// joinRequestOf reads the arguments after "kubeadm join". The result is empty if they name no endpoint.
func joinRequestOf(words []string) apiserver.JoinRequest {
	var request apiserver.JoinRequest
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if !joined && i+1 < len(words) {
			value = words[i+1]
		}
		switch {
		case name == "--token", name == "--discovery-token":
			request.Token = value
		case name == "--discovery-token-ca-cert-hash":
			request.CAHashes = append(request.CAHashes, strings.Split(value, ",")...)
		case request.Endpoint == "" && isHostAndPort(word):
			request.Endpoint = word
		}
	}
	if request.Endpoint == "" {
		return apiserver.JoinRequest{}
	}
	return request
}

// isHostAndPort tells the endpoint from the values of flags, such as sha256:HASH and unix:///PATH.
func isHostAndPort(word string) bool {
	isOther := strings.HasPrefix(word, "-") || strings.HasPrefix(word, "sha256:") || strings.Contains(word, "/")
	_, err := netip.ParseAddr(word)
	return !isOther && err != nil && strings.Contains(word, ":") && kubeconfig.WithScheme(word) != ""
}
