package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/release"
	"kdoctor/internal/stuck"
)

// startUp is how long a node, a daemon or a pod may take to come up before that counts against it.
const startUp = 90 * time.Second

// view is a snapshot, with the questions that several checks ask of it.
type view struct {
	*facts.Snapshot
	node    *facts.Node
	cluster *facts.Cluster
	cases   []stuck.Case
	label   string // in a fleet, for a second machine of one name
}

func (v *view) within(limit time.Duration, times ...time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return !t.IsZero() && v.Taken.Sub(t).Abs() < limit })
}

// lately is within, for times that come from the API and so from another clock.
func (v *view) lately(limit time.Duration, t time.Time) bool {
	return !t.IsZero() && v.cluster.ServerTime.Sub(t).Abs() < limit
}

func (v *view) ago(t time.Time) string { return span(v.Taken.Sub(t)) + " ago" }

func (v *view) justBooted() bool { return v.within(startUp, v.node.Machine.Booted) }

// startedAt returns when a component's running container started, or the zero time.
func (v *view) startedAt(component string) time.Time {
	if container := v.node.Container(component); container != nil && container.Running {
		return container.Started
	}
	return time.Time{}
}

// justStarted reports whether the machine or something that all pods depend on has only just come up.
func (v *view) justStarted() bool {
	return v.justBooted() || v.within(startUp, v.node.Kubelet.Unit.Value.Started, v.node.Runtime.Unit.Value.Started, v.startedAt(facts.APIServer))
}

func (v *view) apiSwitchedOff() bool {
	return v.NoNetwork && !v.cluster.Access.OK() && strings.Contains(v.cluster.Access.Error, "--no-network")
}

// notCopied reports whether a path is missing only because --root holds a part of the machine.
func (v *view) notCopied(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return !v.Live() && (top == "run" || strings.HasPrefix(path, "/var/run/") || !slices.Contains(v.RootHolds, "/"+top))
}

// unlisted is the finding about something in the API that could not be read.
func (v *view) unlisted(what string, outcome facts.Outcome) []finding.Finding {
	if outcome.State == facts.Denied && v.cluster.Access.Value.NodeOnly && v.node.Role == facts.RoleWorker {
		return one(skip("", "A kubelet's credentials may not read %s", what))
	}
	return one(unknown("", "Could not read %s: %s", what, cmp.Or(outcome.Error, "no answer in time")).
		Because(finding.Any("rbac.cluster-admins", "etcd.members", "host.access"), troubleWith(facts.APIServer), troubleWith(facts.EtcdServer), cutOff(facts.Admin)))
}

// minor is the Kubernetes release of this node, or 0.
func (v *view) minor() int {
	return cmp.Or(release.Minor(v.node.Kubelet.Program.Version), release.Minor(v.node.Kubeadm.Version), v.minorOf(facts.APIServer))
}

// minorOf reads a component's release from its image's tag.
func (v *view) minorOf(component string) int {
	if manifest := v.node.Manifest(component); manifest != nil && len(manifest.Images) > 0 {
		_, tag, _ := strings.Cut(manifest.Images[len(manifest.Images)-1], ":v1.")
		return release.Minor("1." + tag)
	}
	return 0
}

// intended returns a setting of the kubeadm configuration that the user is about to use.
func (v *view) intended(name string) (facts.Setting, bool) {
	if v.Intent.Config == nil || v.node.Initialized() {
		return facts.Setting{}, false
	}
	return v.Intent.Config.Settings.Get(name)
}

// joinsAsWorker reports whether the user is about to add a plain worker.
func (v *view) joinsAsWorker() bool {
	if v.Intent.Config != nil {
		return !v.Intent.Config.ControlPlane
	}
	return v.Intent.Join != nil
}

// kubelet returns a setting that the kubelet has, or will get from kubeadm.
func (v *view) kubelet(key string) facts.Setting {
	if setting, ok := v.intended("kubelet." + key); ok {
		return setting
	}
	setting, _ := v.node.Kubelet.Settings.Get(key)
	if key == "cgroupDriver" && setting.Source == "" && !v.node.Initialized() {
		setting.Value, setting.Source = "systemd", "kubeadm's default"
	}
	return setting
}

// knowsKubeletConfig reports whether a setting's absence means that it is not set.
func (v *view) knowsKubeletConfig() bool {
	return !v.node.Initialized() || !slices.ContainsFunc(v.node.Kubelet.ConfigFiles, func(f facts.File) bool { return !f.OK() })
}

// misspelt is the evidence of a key that the kubelet ignores for its case.
func (v *view) misspelt(key string) []finding.Evidence {
	for _, written := range v.node.Kubelet.UnknownKeys {
		if strings.EqualFold(written.Name, key) {
			return []finding.Evidence{{Source: written.Source, Line: written.Line, Detail: written.Name + " is ignored: it is spelt " + key}}
		}
	}
	return nil
}

func (v *view) kubeletWorks() bool {
	kubelet := v.node.Kubelet
	return kubelet.Health.OK() || v.node.Initialized() && !kubelet.Health.Failed() && kubelet.Unit.Value.Running()
}

// ownNode returns this machine's Node object, or nil.
func (v *view) ownNode() *corev1.Node {
	if !v.node.Initialized() {
		return nil
	}
	return v.cluster.Node(v.node.Name)
}

func isReady(node *corev1.Node) bool {
	return facts.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}
