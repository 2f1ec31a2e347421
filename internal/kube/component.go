package kube

import (
	"cmp"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// Components works out, for each static pod that the kubelet runs, how it finds the API server.
func (r Reader) Components(manifests []facts.Manifest, nodeName string) []facts.Component {
	var components []facts.Component
	for _, manifest := range manifests {
		if !manifest.OK() || manifest.Shadowed {
			continue
		}
		component := facts.Component{Name: manifest.Component, Pod: manifest.Name + "-" + nodeName, Namespace: manifest.Namespace}
		if flag, ok := manifest.Flags.Get("kubeconfig"); ok && flag.Value != "" {
			component.Kubeconfig = new(r.follow(manifest.Mounts, flag))
		}
		if component.Name == facts.Scheduler || component.Name == facts.ControllerManager {
			component.Lease = component.Name
		}
		if flag, ok := manifest.Flags.Get("config"); ok && component.Name == facts.Scheduler {
			r.readSchedulerConfig(&component, manifest.Mounts, flag)
		}
		if flag, ok := manifest.Flags.Get("leader-elect"); ok {
			component.NoLeaderElection = flag.Value == "false"
		}
		component.Lease = cmp.Or(manifest.Flags.Value("leader-elect-resource-name"), component.Lease)
		if component.Name == "kube-vip" && component.Kubeconfig == nil {
			inside := facts.Setting{Name: "hostPath", Value: facts.KubernetesDir + "/admin.conf", Source: manifest.Path}
			if followed := r.follow(manifest.Mounts, inside); followed.Mounted {
				component.Kubeconfig = &followed
			}
		}
		components = append(components, component)
	}
	return components
}

// readSchedulerConfig applies --config, which makes the scheduler ignore --kubeconfig even if the
// file names none.
func (r Reader) readSchedulerConfig(component *facts.Component, mounts []facts.Mount, flag facts.Setting) {
	component.Config, component.Kubeconfig = new(r.follow(mounts, flag)), nil
	if !component.Config.Mounted {
		return
	}
	data, file := r.FS.Read(component.Config.Host.Path)
	if component.ConfigOutcome = file.Outcome; !file.OK() {
		return
	}
	var config struct {
		ClientConnection struct {
			Kubeconfig string `json:"kubeconfig"`
		} `json:"clientConnection"`
		LeaderElection struct {
			LeaderElect  *bool  `json:"leaderElect"`
			ResourceName string `json:"resourceName"`
		} `json:"leaderElection"`
		Profiles []struct {
			SchedulerName string `json:"schedulerName"`
		} `json:"profiles"`
	}
	unknown, outcome := conf.Decode(file.Path, data, &config)
	if outcome.OK() {
		outcome = expectKind(data, "", "KubeSchedulerConfiguration")
	}
	for _, key := range unknown { // the scheduler refuses keys that it does not know
		for _, known := range []string{"clientConnection", "clientConnection.kubeconfig", "leaderElection"} {
			if strings.EqualFold(key.Name, known) {
				outcome = facts.Outcome{State: facts.Invalid, Error: "unknown key " + key.Name + ": it is spelt " + known, ErrorLine: key.Line}
			}
		}
	}
	if component.ConfigOutcome = outcome; !outcome.OK() {
		return
	}
	if path := config.ClientConnection.Kubeconfig; path != "" {
		line := conf.ParseYAML(data).Line("clientConnection", "kubeconfig")
		component.Kubeconfig = new(r.follow(mounts, facts.Setting{Name: "clientConnection.kubeconfig", Value: path, Source: file.Path, Line: line}))
	}
	component.NoLeaderElection = config.LeaderElection.LeaderElect != nil && !*config.LeaderElection.LeaderElect
	component.Lease = cmp.Or(config.LeaderElection.ResourceName, component.Lease)
	for _, profile := range config.Profiles {
		component.Profiles = append(component.Profiles, cmp.Or(profile.SchedulerName, "default-scheduler"))
	}
}
