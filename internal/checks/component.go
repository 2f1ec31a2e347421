package checks

import (
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

// works reports whether a static pod's container runs and passes its probe.
func (v *view) works(name string) bool {
	component, container := v.Node.Component(name), v.Node.Container(name)
	switch {
	case component == nil:
		return false
	case container == nil:
		return component.Health.OK()
	}
	return container.Running && !component.Health.Failed()
}

// complaint returns a recent line in which a running consumer fails to use the API.
func (v *view) complaint(consumer string) facts.LogLine {
	const longestBackOff = 70 * time.Second
	log, since := v.Node.Kubelet.Log, v.Taken.Add(-longestBackOff)
	if container := v.Node.Container(consumer); container != nil {
		log = container.Log
	} else if consumer != facts.KubeletUser {
		return facts.LogLine{}
	}
	log.Lines = only(log.Lines, func(line facts.LogLine) bool {
		return mentionsAny(line.Text, "lease", "failed to list", "failed to watch", "node status", "register node", "resource lock")
	})
	return logged(log, since, connectionSigns()...)
}

// leaseOf returns the lease for which a component competes, and whether it could be read.
func (v *view) leaseOf(name string) (lease facts.Lease, known bool) {
	component, wanted := v.Node.Component(name), name
	if component != nil {
		wanted = component.Lease
	}
	if i := slices.IndexFunc(v.Cluster.Leases.Value, func(l facts.Lease) bool { return l.Name == wanted }); i >= 0 {
		lease = v.Cluster.Leases.Value[i]
	}
	return lease, v.Cluster.Leases.OK() && wanted != "" && (component == nil || !component.NoLeaderElection)
}

// leads reports whether this node's instance of a component holds its lease.
func (v *view) leads(name string) bool {
	lease, _ := v.leaseOf(name)
	return lease.HeldAt(v.Cluster.ServerTime) && strings.HasPrefix(lease.Holder, v.Node.Machine.Hostname+"_")
}

// connected reports whether a consumer is at work, as far as can be seen.
func (v *view) connected(consumer string) bool {
	if consumer == facts.KubeletUser {
		own := v.ownNode()
		return v.kubeletWorks() && (v.complaint(consumer).Text == "" || own != nil && isReady(own) && !v.within(10*time.Second, v.complaint(consumer).Time))
	}
	lease, known := v.leaseOf(consumer)
	if admin := v.Node.Kubeconfig(facts.Admin); consumer == facts.APIServer && admin != nil && admin.Probe.Failed() {
		return false // it reloads its certificates by itself
	}
	return v.works(consumer) && (v.leads(consumer) || (!known || lease.HeldAt(v.Cluster.ServerTime)) && v.complaint(consumer).Text == "")
}

// outlives reports whether a consumer still works on what a file held before it was changed.
func (v *view) outlives(consumer string, file facts.File) bool {
	started := pick(consumer == facts.KubeletUser, v.Node.Kubelet.Unit.Value.Started, v.startedAt(consumer))
	return !started.IsZero() && v.connected(consumer) && (file.Changed.IsZero() || started.Before(file.Changed))
}

// filesOf lists the files that a consumer reads only when it starts.
func (v *view) filesOf(consumer string) []facts.File {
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

func componentStale() Check {
	return Check{
		ID: checkid.ComponentStale, Title: "No component fails on files that have since been changed", needs: live | joined, run: judgeStale,
		Means: `A component reads its kubeconfig and configuration once. Deleting its pod with kubectl removes only the mirror
			object, and restarting the kubelet leaves containers running, so neither makes it read them again.`,
		Proof:  `The container started before the file last changed, the file as it is now works, and the component still fails.`,
		ByHand: `crictl stop its container, or move its manifest out of the folder for 20 seconds and back.`,
	}
}

func judgeStale(v *view) []finding.Finding {
	if !v.Node.Runtime.Sandboxes.OK() {
		return one(v.needsRuntime(""))
	}
	var findings []finding.Finding
	for _, name := range append(v.componentNames(), facts.KubeletUser) {
		started, container := v.Node.Kubelet.Unit.Value.Started, v.Node.Container(name)
		restart := remedy.Repair("Restart the kubelet", remedy.RestartUnit{Name: "kubelet.service"})
		if container != nil {
			started, restart = container.Started, remedy.Repair("Restart "+called(name), remedy.RestartPod{Component: name})
		}
		newer, k := only(v.filesOf(name), func(f facts.File) bool { return f.OK() && f.Changed.After(started) }), v.Node.Kubeconfig(name)
		if len(newer) == 0 || started.IsZero() || container == nil && name != facts.KubeletUser || k != nil && !k.Probe.OK() {
			continue
		}
		file, said := newer[0], v.complaint(name)
		f := fail(name, "%s still runs on what %s held before it was changed", opening(name), file.Path).
			See(file.Path, "changed %s", v.ago(file.Changed)).See(pick(container == nil, "the process", "its container"), "started %s, and reads that file only then", v.ago(started))
		switch {
		case container != nil && !container.Running:
			f.Summary = opening(name) + " has not been started since " + file.Path + " was changed"
			f = f.With(quote("its log", v.lastWordsOf(name))...).Advise("The kubelet waits up to five minutes between tries.").Because(faultsIn(name), finding.Any(checkid.KubeletUnit)).
				StartingIf(v.within(grace.Reload, v.Node.Kubelet.Unit.Value.Started) || container.LastExit != nil && v.within(grace.Reload, container.LastExit.Finished))
		case name == facts.KubeletUser && (said.Time.Before(file.Changed) || v.connected(name)):
			continue
		case v.connected(name) || name == facts.APIServer && v.works(name):
			if k == nil || k.Client == nil || !k.Client.Certificate.NotBefore.Add(backdated).After(started.Add(time.Minute)) {
				continue
			}
			f.Status = finding.Warn
			f = f.Advise("It keeps the old certificate until that expires. Restart it.")
		case k == nil && (said.Text == "" && !mentionsAny(logged(container.Log, file.Changed, connectionSigns()...).Text, "x509", "certificate")):
			continue
		default:
			f = f.With(quote("its log", said)...).Advise("Restart its container. Neither deleting the mirror pod nor restarting the kubelet does that.").Because(faultsIn(name))
			if k != nil {
				f = f.At(k.Server, "server: %s works", k.Server.Value)
			}
		}
		findings = append(findings, f.Mend(restart))
	}
	return findings
}

func (v *view) componentNames() []string {
	var names []string
	for _, component := range v.Node.Components {
		names = append(names, component.Name)
	}
	return names
}

func componentRunning() Check {
	return Check{
		ID: checkid.ComponentRunning, Title: "The static pods run, and are healthy", needs: live | joined, run: judgeComponents,
		Means: `etcd, the API server, the scheduler and the controller-manager are containers that the kubelet starts from files. They are not systemd units.`,
		Proof: `The container's state over CRI, and its own health endpoint unless the kubelet calls it ready, it is seen at work and nothing
			else is amiss. If it ended, the fatal line of its latest attempt, and the flags that this line mentions.`,
		ByHand: `crictl ps -a, then crictl logs ID. The logs are also in /var/log/pods.`,
	}
}

func judgeComponents(v *view) []finding.Finding {
	return v.overManifests(func(manifest facts.Manifest) []finding.Finding {
		name := manifest.Component
		component, container := v.Node.Component(name), v.Node.Container(name)
		f := failIf(matters(manifest), name, "%s is not running", opening(name)).Because(faultsIn(name))
		switch {
		case v.works(name):
			return one(pass(name, "%s runs%s", opening(name), pick(component.Health.OK() || v.passesOwnProbe(manifest), ", and is healthy", "")))
		case container == nil && !v.Node.Runtime.Sandboxes.OK() && !component.Health.Failed():
			return one(v.needsRuntime(name))
		case container == nil:
			return one(v.notStarted(f, manifest))
		case container.Running:
			f.Summary = opening(name) + " runs, but is not healthy"
			f = f.See(component.Health.Target, "%s", component.Health.Detail)
		}
		return one(v.ended(f, manifest, container))
	})
}

func (v *view) notStarted(f finding.Finding, manifest facts.Manifest) finding.Finding {
	name, log := manifest.Component, v.Node.Kubelet.Log
	said := logged(facts.Log{Lines: only(log.Lines, func(l facts.LogLine) bool { return !mentionsAny(l.Text, "mirror pod", "get status", "event") })},
		v.Taken.Add(-2*time.Minute), strings.ToLower(v.Node.Component(name).Pod))
	if v.Node.Runtime.Sandboxes.OK() {
		f = f.See(v.Node.Runtime.Socket, "has no container for it")
	} else {
		f = f.See(v.Node.Component(name).Health.Target, "%s", v.Node.Component(name).Health.Detail)
	}
	return f.With(quote(log.Source, said)...).Advise("The kubelet has not created it. Its journal says why: journalctl -u kubelet").
		Because(noSandboxes(), finding.Any(checkid.ManifestFolder, checkid.KubeletName), finding.About(noArguments, checkid.KubeletFlags), finding.About(name, checkid.ImagePresent, checkid.ImageNamespace)).
		StartingIf((said.Text == "" || mentionsAny(said.Text, "crashloopbackoff")) && (v.justStarted() || v.within(grace.ManifestChange, manifest.Changed, v.Node.ManifestDir.Changed)))
}

// ended explains a container that is down, or up again and not yet healthy.
func (v *view) ended(f finding.Finding, manifest facts.Manifest, container *facts.Container) finding.Finding {
	name, exit, said := manifest.Component, container.LastExit, v.lastWordsOf(manifest.Component)
	fresh := v.within(grace.ContainerHealth, container.Started)
	if container.Running && (exit == nil || !fresh || container.Started.Sub(exit.Finished) > 6*time.Minute) {
		exit, said = nil, logged(container.Log, v.Taken.Add(-time.Minute), "")
	}
	if exit != nil {
		f.Summary = pick(said.Text == "", f.Summary, opening(name)+" keeps ending")
		f = f.See("its container", "exited with code %d (%s) %s; attempt %d", exit.Code, exit.Reason, v.ago(exit.Finished), container.Attempt+1)
	}
	if said.Text != "" {
		log := container.Log
		if exit != nil {
			log = exit.Log
		}
		f = f.With(quote("its log", said)...).Advise("Correct what it complains of. The whole log is %s", log.Source)
	}
	connection := said.Text == "" || exit == nil || mentionsAny(said.Text, connectionSigns()...) || mentionsAny(said.Text, "poststarthook")
	switch {
	case !connection:
		return f.With(blamed(said.Text, manifest.Flags, "--")...).Because(finding.Any(checkid.HostDisk), finding.About(name, checkid.KubeconfigCA, checkid.KubeconfigCredentials)).
			StartingIf(manifest.Changed.After(container.Started)) // the kubelet has yet to act on the edit
	case name == facts.APIServer:
		f = f.Because(troubleWith(facts.EtcdServer))
	case name != facts.EtcdServer:
		f = f.Because(cutOff(name), troubleWith(facts.APIServer), finding.About(name, checkid.RBACScheduler, checkid.RBACControllerManager))
	}
	if f = f.Because(finding.Any(checkid.RuntimeCgroupDriver)); said.Text == "" {
		f = f.Advise("It did not end by itself. Look for who stopped it in: journalctl -u kubelet").Because(noSandboxes(), finding.Any(checkid.ManifestFolder))
	}
	if exit != nil && exit.Reason == "OOMKilled" {
		return f.Advise("It ran out of memory.").Because(finding.Any(checkid.HostResources))
	}
	if !container.Running {
		f = f.Because(finding.Any(checkid.KubeletUnit)).Mend(remedy.Repair("Start "+called(name)+" without waiting for the kubelet's back-off", remedy.RestartPod{Component: name}).ChoiceIf(true))
	}
	// What it needs has only just come back, or it was stopped once and its next try is near.
	recovering := v.justBooted() || name != facts.APIServer && name != facts.EtcdServer && v.within(grace.DependencyRestart, v.startedAt(facts.APIServer)) ||
		name == facts.APIServer && v.within(grace.DependencyRestart, v.startedAt(facts.EtcdServer))
	return f.StartingIf(recovering || container.Running && fresh && (exit == nil || said.Text == "" || container.Attempt < 3) ||
		exit != nil && said.Text == "" && v.within(grace.ContainerRestart, exit.Finished) && exit.Finished.Sub(exit.Started) > 10*time.Second ||
		v.within(grace.ManifestChange, manifest.Changed, v.Node.ManifestDir.Changed) && said.Text == "")
}
