package kube

import (
	"cmp"
	"strings"

	schedulerconfig "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// components works out, for each static pod that the kubelet runs, how it finds the API server.
func (r reader) components(manifests []facts.Manifest, nodeName string) []facts.Component {
	var components []facts.Component
	for _, manifest := range manifests {
		if manifest.OK() && !manifest.Shadowed {
			components = append(components, r.component(manifest, nodeName))
		}
	}
	return components
}

func (r reader) component(manifest facts.Manifest, nodeName string) facts.Component {
	component := facts.Component{
		Name:      manifest.Component,
		Pod:       manifest.Name + "-" + nodeName,
		Namespace: manifest.Namespace,
	}
	if flag, ok := manifest.Flags.Get("kubeconfig"); ok && flag.Value != "" {
		component.Kubeconfig = new(r.follow(manifest.Mounts, flag))
	}
	if component.Name == facts.Scheduler || component.Name == facts.ControllerManager {
		component.Lease = component.Name
	}
	if flag, ok := manifest.Flags.Get("config"); ok && component.Name == facts.Scheduler {
		r.readSchedulerConfig(&component, manifest.Mounts, flag)
	}
	// The flags for leader election, unlike --kubeconfig, override the scheduler's --config.
	if flag, ok := manifest.Flags.Get("leader-elect"); ok {
		component.NoLeaderElection = flag.IsFalse()
	}
	component.Lease = cmp.Or(manifest.Flags.Value("leader-elect-resource-name"), component.Lease)

	// kube-vip has no flag for it: it reads whatever is mounted at this path.
	if component.Name == "kube-vip" && component.Kubeconfig == nil {
		inside := facts.Setting{Name: "hostPath", Value: facts.KubernetesDir + "/admin.conf", Source: manifest.Path}
		if followed := r.follow(manifest.Mounts, inside); followed.Mounted {
			component.Kubeconfig = &followed
		}
	}
	return component
}

// readSchedulerConfig applies --config, which makes the scheduler ignore --kubeconfig even if the
// file names none.
func (r reader) readSchedulerConfig(component *facts.Component, mounts []facts.Mount, flag facts.Setting) {
	component.Config = new(r.follow(mounts, flag))
	component.Kubeconfig = nil
	if !component.Config.Mounted {
		return
	}
	data, file := r.FS.Read(component.Config.Host.Path)
	component.ConfigOutcome = file.Outcome
	if !file.OK() {
		return
	}
	var config schedulerconfig.KubeSchedulerConfiguration
	unknown, outcome := conf.DecodeKind(file.Path, data, &config, "", "KubeSchedulerConfiguration")
	if outcome.OK() {
		outcome = validateStrictly(data, config, unknown)
	}
	component.ConfigOutcome = outcome
	if !outcome.OK() {
		return
	}
	if path := config.ClientConnection.Kubeconfig; path != "" {
		line := conf.ParseYAML(data).Line("clientConnection", "kubeconfig")
		setting := facts.Setting{Name: "clientConnection.kubeconfig", Value: path, Source: file.Path, Line: line}
		component.Kubeconfig = new(r.follow(mounts, setting))
	}
	component.NoLeaderElection = !ptr.Deref(config.LeaderElection.LeaderElect, true)
	component.Lease = cmp.Or(config.LeaderElection.ResourceName, component.Lease)
	for _, profile := range config.Profiles {
		component.Profiles = append(component.Profiles, ptr.Deref(profile.SchedulerName, "default-scheduler"))
	}
}

// validateStrictly applies the scheduler's refusal of a key that is unknown or repeated.
func validateStrictly(data []byte, config schedulerconfig.KubeSchedulerConfiguration, unknown facts.Settings) facts.Outcome {
	if config.Kind == "" || config.APIVersion == "" {
		return facts.Outcome{State: facts.Invalid, Error: "needs the keys kind and apiVersion, in just that case"}
	}
	for _, key := range unknown {
		if !strings.HasSuffix(key.Name, "BindAddress") { // the beta versions had these
			problem := "has the unknown key " + key.Name + ": check its spelling, case and indentation"
			return facts.Outcome{State: facts.Invalid, Error: redact.Line(problem), ErrorLine: key.Line}
		}
	}
	if _, err := yaml.YAMLToJSONStrict(data); err != nil {
		return conf.Invalid(err)
	}
	return facts.Outcome{State: facts.OK}
}
