package input

import (
	"maps"
	"slices"

	"kdoctor/internal/facts"
)

// dueProbe is a probe that the collectors had all that they need to make.
type dueProbe struct {
	facts.Probe
	peer string // for messages
}

// omittedProbes lists the probes that were due and not made. Where the user has forbidden them, none is due.
func (s Set) omittedProbes(snapshot *facts.Snapshot) []Request {
	if !snapshot.Live() || snapshot.NoNetwork {
		return nil
	}
	var omitted []Request
	for _, source := range []struct {
		group  Set
		probes func(*facts.Snapshot) []dueProbe
	}{
		{LoginProbes, loginProbes},
		{HealthProbes, healthProbes},
		{EtcdProbes, etcdProbes},
		{ServerProbes, serverProbes},
		{KubeletProbes, kubeletProbes},
	} {
		if s&source.group == 0 {
			continue
		}
		for _, probe := range source.probes(snapshot) {
			// One with a detail was made, and its answer settles nothing.
			if probe.Result == facts.NotProbed && probe.Detail == "" {
				omitted = append(omitted, Request{What: "the answer of " + probe.peer})
			}
		}
	}
	return omitted
}

func loginProbes(s *facts.Snapshot) []dueProbe {
	var probes []dueProbe
	for _, k := range componentKubeconfigs(s) {
		if k.OK() {
			probes = append(probes, dueProbe{k.Probe, k.Server.Value})
		}
	}
	return probes
}

func healthProbes(s *facts.Snapshot) []dueProbe {
	var probes []dueProbe
	for _, component := range s.Node.Components {
		if manifest := s.Node.Manifest(component.Name); manifest != nil && manifest.HealthURL != "" {
			probes = append(probes, dueProbe{component.Health, manifest.HealthURL})
		}
	}
	return probes
}

func etcdProbes(s *facts.Snapshot) []dueProbe {
	var probes []dueProbe
	for _, probe := range s.Node.Etcd.External {
		probes = append(probes, dueProbe{probe, "an external etcd"})
	}
	if members := s.Node.Etcd.Members.Value; len(members) > 1 { // a single one has no peer port to reach
		for _, member := range members {
			probes = append(probes, dueProbe{member.Peer, member.PeerURL})
		}
	}
	return probes
}

func serverProbes(s *facts.Snapshot) []dueProbe {
	var probes []dueProbe
	for _, server := range slices.Sorted(maps.Keys(s.Cluster.Servers)) {
		probes = append(probes, dueProbe{s.Cluster.Servers[server], server})
	}
	return probes
}

func kubeletProbes(s *facts.Snapshot) []dueProbe {
	var probes []dueProbe
	for _, kubelet := range s.Cluster.Kubelets.Value {
		probes = append(probes, dueProbe{kubelet.Probe, "the kubelet of " + kubelet.Node})
	}
	return probes
}
