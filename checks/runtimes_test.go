package checks

import (
	"testing"
	"time"

	"kdoctor/internal/facts"
)

func TestAChangedCgroupDriverNeedsProof(t *testing.T) {
	t.Parallel()
	const id, changed = "runtime.cgroup-driver", "profile-crio-7"
	noPodTried := func(s *facts.Snapshot) { s.Node.Kubelet.Log = facts.Log{} }
	runProofCases(t, map[string]proofCase{
		"no pod was tried since": {recording: changed, change: noPodTried, id: id, want: "fail opt-in"},
		"both cgroups exist, and a pod was refused": {
			recording: changed,
			change:    func(s *facts.Snapshot) { s.Node.Runtime.PodCgroups = []string{"cgroupfs", "systemd"} },
			id:        id, want: "fail opt-in",
		},
		"both cgroups exist, and no pod was refused": {
			recording: changed,
			change: func(s *facts.Snapshot) {
				noPodTried(s)
				s.Node.Runtime.PodCgroups = []string{"cgroupfs", "systemd"}
			},
			id: id, want: "pass",
		},
		"the kubelet keeps its pods elsewhere": {
			recording: changed,
			change: func(s *facts.Snapshot) {
				noPodTried(s)
				s.Node.Kubelet.Settings = append(s.Node.Kubelet.Settings, facts.Setting{Name: "cgroupRoot", Value: "/a", Source: "/b"})
			},
			id: id, want: "pass",
		},
		"the kubelet was restarted since": {
			recording: changed,
			change:    func(s *facts.Snapshot) { s.Node.Kubelet.Unit.Value.Started = s.Taken },
			id:        id, want: "pass",
		},
		"Docker has changed to cgroupfs, with which pods still start": {
			recording: "profile-cri-dockerd-2",
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Docker.CgroupDriver = "cgroupfs" },
			id:        id, want: "warn opt-in",
		},
	})
}

func TestDockerFailsOnlyIfItsRuntimeDoes(t *testing.T) {
	t.Parallel()
	const id, healthy, stopped = "runtime.docker", "profile-cri-dockerd-2", "profile-cri-dockerd-6"
	runProofCases(t, map[string]proofCase{
		"another unit runs it": {
			recording: healthy,
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Docker.Unit.Value.Active = "inactive" },
			id:        id, want: "skip",
		},
		"it runs on, and its file is broken": {
			recording: healthy,
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Docker.Config.State = facts.Invalid },
			id:        id, want: "warn",
		},
		"it keeps exiting": {
			recording: stopped,
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Docker.Unit.Value.Active = "failed" },
			id:        id, want: "fail opt-in",
		},
		"an older snapshot": {
			recording: stopped,
			change:    func(s *facts.Snapshot) { s.Node.Runtime.Docker = facts.Docker{} },
			id:        id, want: "skip",
		},
	})
}

func TestLosingTheRuntimeIsNoErrorOfTheAPI(t *testing.T) {
	t.Parallel()
	logs := func(text string) func(*facts.Snapshot) {
		return func(s *facts.Snapshot) {
			becomeAnonymous(s, time.Hour)
			lines := s.Node.Kubelet.Log.Lines
			lines[len(lines)-1].Text = text
		}
	}
	runProofCases(t, map[string]proofCase{
		"the runtime": {
			recording: "healthy-2",
			change:    logs(`"Failed to list pod sandboxes" err="rpc error: code = Unavailable desc = read: connection reset by peer"`),
			id:        "component.stale", want: "pass",
		},
		"the API server": {
			recording: "healthy-2",
			change:    logs(`"Failed to watch" err="failed to list *v1.Node: read: connection reset by peer"`),
			id:        "component.stale", want: "fail repair",
		},
	})
}

func TestAFailedPullIsNotBlamedOnASimilarSetting(t *testing.T) {
	t.Parallel()
	runProofCases(t, map[string]proofCase{
		"the images are not known": {
			recording: "profile-crio-4",
			change:    func(s *facts.Snapshot) { s.Node.Images = nil },
			id:        "error.setting", want: "skip",
		},
	})
}
