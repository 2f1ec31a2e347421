package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/stuck"
)

// view is a snapshot, with the questions that several checks ask of it.
type view struct {
	*facts.Snapshot
	cases []stuck.Case
	label string // in a fleet, for a second machine of one name
}

func (v *view) within(limit time.Duration, times ...time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return !t.IsZero() && v.Taken.Sub(t).Abs() < limit })
}

// lately is within, for times that come from the API and so from another clock.
func (v *view) lately(limit time.Duration, t time.Time) bool {
	return !t.IsZero() && v.Cluster.ServerTime.Sub(t).Abs() < limit
}

func (v *view) ago(t time.Time) string { return span(v.Taken.Sub(t)) + " ago" }

func (v *view) justBooted() bool { return v.within(grace.Boot, v.Node.Machine.Booted) }

// startedAt returns when a component's running container started, or the zero time.
func (v *view) startedAt(component string) time.Time {
	if container := v.Node.Container(component); container != nil && container.Running {
		return container.Started
	}
	return time.Time{}
}

// justStarted reports whether the machine or something that all pods depend on has only just come up.
func (v *view) justStarted() bool {
	return v.justBooted() || v.within(grace.DaemonStart, v.Node.Kubelet.Unit.Value.Started, v.Node.Runtime.Unit.Value.Started, v.startedAt(facts.APIServer))
}

func (v *view) apiSwitchedOff() bool {
	return v.NoNetwork && !v.Cluster.Access.OK() && strings.Contains(v.Cluster.Access.Error, "--no-network")
}

// notCopied reports whether a path is missing only because --root holds a part of the machine.
func (v *view) notCopied(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return !v.Live() && (top == "run" || strings.HasPrefix(path, "/var/run/") || !slices.Contains(v.RootHolds, "/"+top))
}

// unlisted is the finding about something in the API that could not be read.
func (v *view) unlisted(what string, outcome facts.Outcome) []finding.Finding {
	if outcome.State == facts.Denied && v.Cluster.Access.Value.NodeOnly && v.Node.Role == facts.RoleWorker {
		return one(skip("", "A kubelet's credentials may not read %s", what))
	}
	return one(unknown("", "Could not read %s: %s", what, cmp.Or(outcome.Error, "no answer in time")).
		Because(finding.Any(checkid.RBACClusterAdmins, checkid.EtcdMembers, checkid.HostAccess), troubleWith(facts.APIServer), troubleWith(facts.EtcdServer), cutOff(facts.Admin)))
}

// minor is the Kubernetes release of this node, or 0.
func (v *view) minor() int {
	return cmp.Or(release.Minor(v.Node.Kubelet.Program.Version), release.Minor(v.Node.Kubeadm.Version), v.minorOf(facts.APIServer))
}

// minorOf reads a component's release from its image's tag.
func (v *view) minorOf(component string) int {
	if manifest := v.Node.Manifest(component); manifest != nil && len(manifest.Images) > 0 {
		_, tag, _ := strings.Cut(manifest.Images[len(manifest.Images)-1], ":v1.")
		return release.Minor("1." + tag)
	}
	return 0
}

// intended returns a setting of the kubeadm configuration that the user is about to use.
func (v *view) intended(name string) (facts.Setting, bool) {
	if v.Intent.Config == nil || v.Node.Initialized() {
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
	setting, _ := v.Node.Kubelet.Settings.Get(key)
	if key == "cgroupDriver" && setting.Source == "" && !v.Node.Initialized() {
		setting.Value, setting.Source = "systemd", "kubeadm's default"
	}
	return setting
}

// knowsKubeletConfig reports whether a setting's absence means that it is not set.
func (v *view) knowsKubeletConfig() bool {
	return !v.Node.Initialized() || !slices.ContainsFunc(v.Node.Kubelet.ConfigFiles, func(f facts.File) bool { return !f.OK() })
}

// misspelt is the evidence of a key that the kubelet ignores for its case.
func (v *view) misspelt(key string) []finding.Evidence {
	for _, written := range v.Node.Kubelet.UnknownKeys {
		if strings.EqualFold(written.Name, key) {
			return []finding.Evidence{{Source: written.Source, Line: written.Line, Detail: written.Name + " is ignored: it is spelt " + key}}
		}
	}
	return nil
}

func (v *view) kubeletWorks() bool {
	kubelet := v.Node.Kubelet
	return kubelet.Health.OK() || v.Node.Initialized() && !kubelet.Health.Failed() && kubelet.Unit.Value.Running()
}

// ownNode returns this machine's Node object, or nil.
func (v *view) ownNode() *corev1.Node {
	if !v.Node.Initialized() {
		return nil
	}
	return v.Cluster.Node(v.Node.Name)
}

func isReady(node *corev1.Node) bool {
	return facts.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}
