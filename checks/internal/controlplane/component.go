package controlplane

import (
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// lastAPIError returns a recent line in which a running consumer fails to use the API.
func lastAPIError(v *check.View, consumer string) facts.LogLine {
	const longestBackOff = 70 * time.Second
	log, since := v.Node.Kubelet.Log, v.Taken.Add(-longestBackOff)
	if container := v.Node.Container(consumer); container != nil {
		log = container.Log
	} else if consumer != facts.KubeletName {
		return facts.LogLine{}
	}
	log.Lines = check.Filter(log.Lines, func(line facts.LogLine) bool {
		return check.MentionsAny(line.Text, "lease", "failed to list", "failed to watch", "node status", "register node", "resource lock")
	})
	return check.FindLogLine(log, since, check.ConnectionErrors()...)
}

// LeaseOf returns the lease for which a component competes, and whether it could be read.
func LeaseOf(v *check.View, name string) (lease facts.Lease, known bool) {
	component, wanted := v.Node.Component(name), name
	if component != nil {
		wanted = component.Lease
	}
	if i := slices.IndexFunc(v.Cluster.Leases.Value, func(l facts.Lease) bool { return l.Name == wanted }); i >= 0 {
		lease = v.Cluster.Leases.Value[i]
	}
	return lease, v.Cluster.Leases.OK() && wanted != "" && (component == nil || !component.NoLeaderElection)
}

// Leads reports whether this node's instance of a component holds its lease.
func Leads(v *check.View, name string) bool {
	lease, _ := LeaseOf(v, name)
	return lease.HeldAt(v.Cluster.ServerTime) && strings.HasPrefix(lease.Holder, v.Node.Machine.Hostname+"_")
}

// connected reports whether a consumer is at work, as far as can be seen.
func connected(v *check.View, consumer string) bool {
	if consumer == facts.KubeletName {
		own := v.OwnNode()
		return v.KubeletWorks() && (lastAPIError(v, consumer).Text == "" || own != nil && check.IsReady(own) && !v.RecentByNodeClock(10*time.Second, lastAPIError(v, consumer).Time))
	}
	lease, known := LeaseOf(v, consumer)
	if admin := v.Node.Kubeconfig(facts.Admin); consumer == facts.APIServer && admin != nil && admin.Probe.Failed() {
		return false // it reloads its certificates by itself
	}
	return v.ComponentWorks(consumer) && (Leads(v, consumer) || (!known || lease.HeldAt(v.Cluster.ServerTime)) && lastAPIError(v, consumer).Text == "")
}

// startedBefore reports whether a consumer still works on what a file held before it was changed.
func startedBefore(v *check.View, consumer string, file facts.File) bool {
	started := check.Pick(consumer == facts.KubeletName, v.Node.Kubelet.Unit.Value.Started, v.StartedAt(consumer))
	return !started.IsZero() && connected(v, consumer) && (file.Changed.IsZero() || started.Before(file.Changed))
}

// FilesOf lists the files that a consumer reads only when it starts.
func FilesOf(v *check.View, consumer string) []facts.File {
	var files []facts.File
	if k := v.Node.Kubeconfig(consumer); k != nil {
		files = append(files, k.File)
	}
	if manifest := v.Node.Manifest(consumer); manifest != nil {
		for _, path := range manifest.Paths {
			files = append(files, path.Host)
		}
	}
	return files
}

func ComponentStale() check.Check {
	return check.Check{
		ID: checkid.ComponentStale, Title: "No component fails on files that have since been changed", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeStale,
		Description: `A component reads its kubeconfig and configuration once. Deleting its pod with kubectl removes only the mirror
			object, and restarting the kubelet leaves containers running, so neither makes it read them again.`,
		Method:    `The container started before the file last changed, the file as it is now works, and the component still fails.`,
		ManualFix: `crictl stop its container, or move its manifest out of the folder for 20 seconds and back.`,
	}
}

func judgeStale(v *check.View) []finding.Finding {
	if !v.Node.Runtime.Sandboxes.OK() {
		return check.Single(v.UnknownWithoutRuntime(""))
	}
	var findings []finding.Finding
	for _, name := range append(componentNames(v), facts.KubeletName) {
		started, container := v.Node.Kubelet.Unit.Value.Started, v.Node.Container(name)
		restart := remedy.Repair("Restart the kubelet", remedy.RestartUnit{Name: "kubelet.service"})
		if container != nil {
			started, restart = container.Started, remedy.Repair("Restart "+check.DisplayName(name), remedy.RestartPod{Component: name})
		}
		newer, k := check.Filter(FilesOf(v, name), func(f facts.File) bool { return f.OK() && f.Changed.After(started) }), v.Node.Kubeconfig(name)
		if len(newer) == 0 || started.IsZero() || container == nil && name != facts.KubeletName || k != nil && !k.Probe.OK() {
			continue
		}
		file, said := newer[0], lastAPIError(v, name)
		f := check.Fail(name, "%s still runs on what %s held before it was changed", check.CapitalizedName(name), file.Path).
			Evidencef(file.Path, "changed %s", v.Ago(file.Changed)).Evidencef(check.Pick(container == nil, "the process", "its container"), "started %s, and reads that file only then", v.Ago(started))
		switch {
		case container != nil && !container.Running:
			f.Summary = check.CapitalizedName(name) + " has not been started since " + file.Path + " was changed"
			f = f.WithEvidence(check.LogEvidence("its log", v.FatalLogLineOf(name))...).Advise("The kubelet waits up to five minutes between tries.").Because(check.FaultsOf(name), finding.Any(checkid.KubeletUnit)).
				StartingIf(v.RecentByNodeClock(grace.Reload, v.Node.Kubelet.Unit.Value.Started) || container.LastExit != nil && v.RecentByNodeClock(grace.Reload, container.LastExit.Finished))
		case name == facts.KubeletName && (said.Time.Before(file.Changed) || connected(v, name)):
			continue
		case connected(v, name) || name == facts.APIServer && v.ComponentWorks(name):
			if k == nil || k.ClientCert == nil || !k.ClientCert.Certificate.NotBefore.Add(check.Backdated).After(started.Add(time.Minute)) {
				continue
			}
			f.Status = finding.Warn
			f = f.Advise("It keeps the old certificate until that expires. Restart it.")
		case k == nil && (said.Text == "" && !check.MentionsAny(check.FindLogLine(container.Log, file.Changed, check.ConnectionErrors()...).Text, "x509", "certificate")):
			continue
		default:
			f = f.WithEvidence(check.LogEvidence("its log", said)...).Advise("Restart its container. Neither deleting the mirror pod nor restarting the kubelet does that.").Because(check.FaultsOf(name))
			if k != nil {
				f = f.SettingEvidencef(k.Server, "server: %s works", k.Server.Value)
			}
		}
		findings = append(findings, f.WithFix(restart))
	}
	return findings
}

func componentNames(v *check.View) []string {
	var names []string
	for _, component := range v.Node.Components {
		names = append(names, component.Name)
	}
	return names
}

func ComponentRunning() check.Check {
	return check.Check{
		ID: checkid.ComponentRunning, Title: "The static pods run, and are healthy", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeComponents,
		Description: `etcd, the API server, the scheduler and the controller-manager are containers that the kubelet starts from files. They are not systemd units.`,
		Method: `The container's state over CRI, and its own health endpoint unless the kubelet calls it ready, it is seen at work and nothing
			else is amiss. If it ended, the fatal line of its latest attempt, and the flags that this line mentions.`,
		ManualFix: `crictl ps -a, then crictl logs ID. The logs are also in /var/log/pods.`,
	}
}

func judgeComponents(v *check.View) []finding.Finding {
	return overManifests(v, func(manifest facts.Manifest) []finding.Finding {
		name := manifest.Component
		component, container := v.Node.Component(name), v.Node.Container(name)
		f := check.FailIf(isCritical(manifest), name, "%s is not running", check.CapitalizedName(name)).Because(check.FaultsOf(name))
		switch {
		case v.ComponentWorks(name):
			return check.Single(check.Pass(name, "%s runs%s", check.CapitalizedName(name), check.Pick(component.Health.OK(), ", and is healthy", "")))
		case container == nil && !v.Node.Runtime.Sandboxes.OK() && !component.Health.Failed():
			return check.Single(v.UnknownWithoutRuntime(name))
		case container == nil:
			return check.Single(notStarted(v, f, manifest))
		case container.Running:
			f.Summary = check.CapitalizedName(name) + " runs, but is not healthy"
			f = f.Evidencef(component.Health.Target, "%s", component.Health.Detail)
		}
		return check.Single(ended(v, f, manifest, container))
	})
}

func notStarted(v *check.View, f finding.Finding, manifest facts.Manifest) finding.Finding {
	name, log := manifest.Component, v.Node.Kubelet.Log
	said := check.FindLogLine(facts.Log{Lines: check.Filter(log.Lines, func(l facts.LogLine) bool { return !check.MentionsAny(l.Text, "mirror pod", "get status", "event") })},
		v.Taken.Add(-2*time.Minute), strings.ToLower(v.Node.Component(name).Pod))
	if v.Node.Runtime.Sandboxes.OK() {
		f = f.Evidencef(v.Node.Runtime.Socket, "has no container for it")
	} else {
		f = f.Evidencef(v.Node.Component(name).Health.Target, "%s", v.Node.Component(name).Health.Detail)
	}
	return f.WithEvidence(check.LogEvidence(log.Source, said)...).Advise("The kubelet has not created it. Its journal says why: journalctl -u kubelet").
		Because(check.NoSandboxes(), finding.Any(checkid.ManifestFolder, checkid.KubeletName), finding.About(check.NoArguments, checkid.KubeletFlags), finding.About(name, checkid.ImagePresent, checkid.ImageNamespace)).
		StartingIf((said.Text == "" || check.MentionsAny(said.Text, "crashloopbackoff")) && (v.JustStarted() || v.RecentByNodeClock(grace.ManifestChange, manifest.Changed, v.Node.ManifestDir.Changed)))
}

// ended explains a container that is down, or up again and not yet healthy.
func ended(v *check.View, f finding.Finding, manifest facts.Manifest, container *facts.Container) finding.Finding {
	name, exit, said := manifest.Component, container.LastExit, v.FatalLogLineOf(manifest.Component)
	fresh := v.RecentByNodeClock(grace.ContainerHealth, container.Started)
	if container.Running && (exit == nil || !fresh || container.Started.Sub(exit.Finished) > 6*time.Minute) {
		exit, said = nil, check.FindLogLine(container.Log, v.Taken.Add(-time.Minute), "")
	}
	if exit != nil {
		f.Summary = check.Pick(said.Text == "", f.Summary, check.CapitalizedName(name)+" keeps ending")
		f = f.Evidencef("its container", "exited with code %d (%s) %s; attempt %d", exit.Code, exit.Reason, v.Ago(exit.Finished), container.Attempt+1)
	}
	if said.Text != "" {
		log := container.Log
		if exit != nil {
			log = exit.Log
		}
		f = f.WithEvidence(check.LogEvidence("its log", said)...).Advise("Correct what it complains of. The whole log is %s", log.Source)
	}
	connection := said.Text == "" || exit == nil || check.MentionsAny(said.Text, check.ConnectionErrors()...) || check.MentionsAny(said.Text, "poststarthook")
	switch {
	case !connection:
		return f.WithEvidence(check.SettingsMentionedIn(said.Text, manifest.Flags, "--")...).Because(finding.Any(checkid.HostDisk), finding.About(name, checkid.KubeconfigCA, checkid.KubeconfigCredentials)).
			StartingIf(manifest.Changed.After(container.Started)) // the kubelet has yet to act on the edit
	case name == facts.APIServer:
		f = f.Because(check.NotRunning(facts.EtcdServer))
	case name != facts.EtcdServer:
		f = f.Because(check.NoAPIAccess(name), check.NotRunning(facts.APIServer), finding.About(name, checkid.RBACScheduler, checkid.RBACControllerManager))
	}
	if f = f.Because(finding.Any(checkid.RuntimeCgroupDriver)); said.Text == "" {
		f = f.Advise("It did not end by itself. Look for who stopped it in: journalctl -u kubelet").Because(check.NoSandboxes(), finding.Any(checkid.ManifestFolder))
	}
	if exit != nil && exit.Reason == "OOMKilled" {
		return f.Advise("It ran out of memory.").Because(finding.Any(checkid.HostResources))
	}
	if !container.Running {
		f = f.Because(finding.Any(checkid.KubeletUnit)).WithFix(remedy.Repair("Start "+check.DisplayName(name)+" without waiting for the kubelet's back-off", remedy.RestartPod{Component: name}).OptInIf(true))
	}
	// What it needs has only just come back, or it was stopped once and its next try is near.
	recovering := v.JustBooted() || name != facts.APIServer && name != facts.EtcdServer && v.RecentByNodeClock(grace.DependencyRestart, v.StartedAt(facts.APIServer)) ||
		name == facts.APIServer && v.RecentByNodeClock(grace.DependencyRestart, v.StartedAt(facts.EtcdServer))
	return f.StartingIf(recovering || container.Running && fresh && (exit == nil || said.Text == "" || container.Attempt < 3) ||
		exit != nil && said.Text == "" && v.RecentByNodeClock(grace.ContainerRestart, exit.Finished) && exit.Finished.Sub(exit.Started) > 10*time.Second ||
		v.RecentByNodeClock(grace.ManifestChange, manifest.Changed, v.Node.ManifestDir.Changed) && said.Text == "")
}
