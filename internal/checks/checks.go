// Package checks turns a snapshot into findings. It reads no file, socket or clock.
package checks

import (
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// Check is one question about a node or its cluster, with the text that explains it.
type Check struct {
	ID     checkid.ID
	Title  string // the healthy condition
	Means  string // what goes wrong otherwise
	Proof  string
	ByHand string

	needs   need
	run     func(*view) []finding.Finding
	compare func([]*member) []finding.Finding // instead of run, for a check between nodes
}

// need is what must be there for a check to apply.
type need int

const (
	live need = 1 << iota
	joined
	controlPlane
	unjoined
	theAPI
	clusterWide = theAPI | 1<<8 // and the answer is the same from every node
)

// All lists the checks, each before those that it tends to explain.
func All() []Check {
	return []Check{
		hostStage(), hostAccess(), hostClock(), hostSwap(), hostCgroups(), hostResources(), hostDisk(),
		hostName(), hostLocalhost(), hostTools(), hostUnitLines(), hostLeftovers(),
		moduleNetfilter(), sysctlBridge(), sysctlForward(), sysctlKernelDefaults(),
		networkRoute(), networkAddress(), networkPorts(), firewallPorts(), firewallForward(), networkPeers(),
		runtimeConfig(), runtimeUnit(), runtimeCRI(), runtimeSockets(), runtimeCgroupDriver(), runtimeSandboxImage(), runtimeProxy(),
		dnsResolver(), registryReachable(), imageNamespace(), imagePresent(),
		pkiFiles(), pkiKey(), pkiChain(), pkiExpiry(), pkiNames(),
		kubeletFlags(), kubeletConfig(), kubeletVersion(), kubeletName(), kubeletNodeIP(), kubeletResolvConf(), kubeletUnit(), kubeletServingCert(),
		manifestFolder(), manifestParse(), manifestDuplicate(), manifestMissing(), manifestMounts(), manifestPaths(), manifestFlags(), manifestProxy(),
		kubeconfigFile(), etcdEndpoint(), etcdMembers(), etcdDisk(), apiKubeVIP(), apiEndpoint(),
		kubeconfigServer(), kubeconfigCA(), kubeconfigCredentials(), kubeconfigUser(), componentStale(), componentRunning(), apiReachable(),
		initConfig(), initPhases(), joinEndpoint(), joinAdvertised(), joinToken(), joinCA(), clusterJoinAddress(),
		rbacClusterAdmins(), rbacScheduler(), rbacControllerManager(), controlPlaneLease(), controlPlanePods(),
		kubeProxyServer(), kubeProxyReady(), networkServices(),
		cniRange(), cniPods(), cniConfig(), cniPlugins(), cniLoaded(), cniBridge(),
		nodeIdentity(), nodeReady(), nodePressure(), nodeSandbox(), nodeCordon(), nodeLoadBalancerLabel(),
		taintCondition(), taintControlPlane(), taintOther(), taintCloud(),
		corednsReady(), dnsService(), podPending(), podImagePull(), podStuck(),
		nodesReached(), nodesUnique(), nodesMTU(), nodesControlPlanes(),
	}
}

func (c Check) apply(v *view) (findings []finding.Finding) {
	defer func() {
		if problem := recover(); problem != nil {
			findings = one(unknown("", "The check crashed: %v", problem).Advise("This is a bug in kdoctor. Please report it with the output of `kdoctor snapshot`."))
		}
	}()
	if reason, applies := c.applies(v); !applies {
		return one(reason)
	}
	findings = orElse(c.run(v), pass("", "%s", c.Title))
	// Nobody has said that this machine is to become a node, so what it lacks breaks nothing.
	bystander := v.Node.Stage == facts.StageNotANode && v.Intent == facts.Intent{} && c.needs&theAPI == 0 && c.ID != checkid.APIReachable
	for i := range findings {
		if bystander && findings[i].Status == finding.Fail {
			findings[i].Status = finding.Warn
		}
	}
	return findings
}

func (c Check) applies(v *view) (otherwise finding.Finding, applies bool) {
	access := v.Cluster.Access
	switch {
	case c.compare != nil:
		return skip("", "Needs --nodes or --all-nodes"), false
	case c.needs&(live|theAPI) != 0 && !v.Live():
		return skip("", "Needs a running machine"), false
	case c.needs&unjoined != 0 && v.Node.Initialized():
		return skip("", "This machine is already a node"), false
	case c.needs&(joined|controlPlane) != 0 && !v.Node.Initialized(), c.needs&theAPI != 0 && access.State == facts.NotCollected && !v.Node.Initialized():
		return skip("", "Neither kubeadm init nor join has run here"), false
	case c.needs&controlPlane != 0 && v.Node.Role != facts.RoleControlPlane:
		return skip("", "This node is no control plane"), false
	case c.needs&theAPI != 0 && v.apiSwitchedOff():
		return skip("", "The API server is on another machine, and --no-network is set"), false
	case c.needs&theAPI != 0 && !access.OK():
		return unknown("", "Needs the API server").Because(finding.Any(checkid.APIReachable)), false
	}
	return otherwise, true
}

// Explanation returns the check's text as paragraphs under headings.
func (c Check) Explanation() [][2]string {
	var sections [][2]string
	for _, section := range [][2]string{{"What it means", c.Means}, {"How it is proved", c.Proof}, {"By hand", c.ByHand}} {
		sections = append(sections, [2]string{section[0], strings.Join(strings.Fields(section[1]), " ")})
	}
	return sections
}
