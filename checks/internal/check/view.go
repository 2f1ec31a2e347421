package check

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
	"kdoctor/internal/release"
)

// View is a snapshot, with the questions that several checks ask of it.
type View struct {
	*facts.Snapshot
	Diagnoses []pods.Diagnosis
	Label     string // in a fleet, for a second machine of one name
}

func (v *View) RecentByNodeClock(limit time.Duration, times ...time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return !t.IsZero() && v.Taken.Sub(t).Abs() < limit })
}

// RecentByServerClock is within, for times that come from the API and so from another clock.
func (v *View) RecentByServerClock(limit time.Duration, t time.Time) bool {
	return !t.IsZero() && v.Cluster.ServerTime.Sub(t).Abs() < limit
}

func (v *View) Ago(t time.Time) string { return FormatDuration(v.Taken.Sub(t)) + " ago" }

func (v *View) JustBooted() bool { return v.RecentByNodeClock(grace.Boot, v.Node.Machine.Booted) }

// StartedAt returns when a component's running container started, or the zero time.
func (v *View) StartedAt(component string) time.Time {
	if container := v.Node.Container(component); container != nil && container.Running {
		return container.Started
	}
	return time.Time{}
}

// JustStarted reports whether the machine or something that all pods depend on has only just come up.
func (v *View) JustStarted() bool {
	return v.JustBooted() || v.RecentByNodeClock(grace.DaemonStart, v.Node.Kubelet.Unit.Value.Started, v.Node.Runtime.Unit.Value.Started, v.StartedAt(facts.APIServer))
}

func (v *View) ApiOffLimits() bool {
	return v.NoNetwork && !v.Cluster.Access.OK() && strings.Contains(v.Cluster.Access.Error, "--no-network")
}

// OutsideRoot reports whether a path is missing only because --root holds a part of the machine.
func (v *View) OutsideRoot(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return !v.Live() && (top == "run" || strings.HasPrefix(path, "/var/run/") || !slices.Contains(v.RootHolds, "/"+top))
}

// UnknownResource is the finding about something in the API that could not be read.
func (v *View) UnknownResource(what string, outcome facts.Outcome) []finding.Finding {
	if outcome.State == facts.Denied && v.Cluster.Access.Value.KubeletCredentials && v.Node.Role == facts.RoleWorker {
		return Single(Skip("", "A kubelet's credentials may not read %s", what))
	}
	return Single(Unknown("", "Could not read %s: %s", what, cmp.Or(outcome.Error, "no answer in time")).
		Because(finding.Any(checkid.RBACClusterAdmins, checkid.EtcdMembers, checkid.HostAccess), NotRunning(facts.APIServer), NotRunning(facts.EtcdServer), NoAPIAccess(facts.Admin)))
}

// Minor is the Kubernetes release of this node, or 0.
func (v *View) Minor() int {
	return cmp.Or(release.Minor(v.Node.Kubelet.Program.Version), release.Minor(v.Node.Kubeadm.Version), v.MinorOf(facts.APIServer))
}

// MinorOf reads a component's release from its image's tag.
func (v *View) MinorOf(component string) int {
	if manifest := v.Node.Manifest(component); manifest != nil && len(manifest.Images) > 0 {
		_, tag, _ := strings.Cut(manifest.Images[len(manifest.Images)-1], ":v1.")
		return release.Minor("1." + tag)
	}
	return 0
}

// IntendedSetting returns a setting of the kubeadm configuration that the user is about to use.
func (v *View) IntendedSetting(name string) (facts.Setting, bool) {
	if v.Intent.Config == nil || v.Node.Initialized() {
		return facts.Setting{}, false
	}
	return v.Intent.Config.Settings.Get(name)
}

// JoinsAsWorker reports whether the user is about to add a plain worker.
func (v *View) JoinsAsWorker() bool {
	if v.Intent.Config != nil {
		return !v.Intent.Config.ControlPlane
	}
	return v.Intent.Join != nil
}

// KubeletSetting returns a setting that the kubelet has, or will get from kubeadm.
func (v *View) KubeletSetting(key string) facts.Setting {
	if setting, ok := v.IntendedSetting("kubelet." + key); ok {
		return setting
	}
	setting, _ := v.Node.Kubelet.Settings.Get(key)
	if key == "cgroupDriver" && setting.Source == "" && !v.Node.Initialized() {
		setting.Value, setting.Source = "systemd", "kubeadm's default"
	}
	return setting
}

// KnowsKubeletConfig reports whether a setting's absence means that it is not set.
func (v *View) KnowsKubeletConfig() bool {
	return !v.Node.Initialized() || !slices.ContainsFunc(v.Node.Kubelet.ConfigFiles, func(f facts.File) bool { return !f.OK() })
}

// Misspelled is the evidence of a key that the kubelet ignores for its case.
func (v *View) Misspelled(key string) []finding.Evidence {
	for _, written := range v.Node.Kubelet.UnknownKeys {
		if strings.EqualFold(written.Name, key) {
			return []finding.Evidence{{Source: written.Source, Line: written.Line, Detail: written.Name + " is ignored: it is spelt " + key}}
		}
	}
	return nil
}

func (v *View) KubeletWorks() bool {
	kubelet := v.Node.Kubelet
	return kubelet.Health.OK() || v.Node.Initialized() && !kubelet.Health.Failed() && kubelet.Unit.Value.Running()
}

// OwnNode returns this machine's Node object, or nil.
func (v *View) OwnNode() *corev1.Node {
	if !v.Node.Initialized() {
		return nil
	}
	return v.Cluster.Node(v.Node.Name)
}

func IsReady(node *corev1.Node) bool {
	return facts.NodeCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

func NewView(snapshot *facts.Snapshot) *View {
	return &View{Snapshot: snapshot, Diagnoses: pods.DiagnoseAll(&snapshot.Cluster)}
}

func (v *View) Name() string { return cmp.Or(v.Label, v.Node.Name, "this machine") }
