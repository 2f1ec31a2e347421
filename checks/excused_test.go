package checks

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// Each case takes the recording of a real fault, and changes the one fact that makes it harmless, or another fault.
func TestWhatOnlyResemblesAFault(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recording string
		change    func(*facts.Snapshot)
		want      []string // the root causes
	}{
		"a kubelet that is restarted during the check": {
			recording: "healthy",
			change: func(s *facts.Snapshot) {
				silenceKubelet(s)
				s.Node.Kubelet.Restarted = true
			},
		},
		"a kubelet that refuses without a restart": {
			recording: "healthy",
			change:    silenceKubelet,
			want:      []string{"kubelet.unit"},
		},
		"a proxy that works": {
			recording: "api-proxy",
			change:    func(s *facts.Snapshot) { s.Node.Kubelet.Log.Lines = nil },
		},
		"a proxy that failed a while ago": {
			recording: "api-proxy",
			change:    func(s *facts.Snapshot) { s.Taken = s.Taken.Add(20 * time.Second) },
		},
		"addresses that were released after the error": {
			recording: "cni-addresses",
			change: func(s *facts.Snapshot) {
				s.Leads[0].Reservations.Value.Total = 3
				s.Leads[0].Reservations.Value.Leaked = 0
			},
		},
		"etcd's data that was restored after its exit": {
			recording: "etcd-damaged",
			change: func(s *facts.Snapshot) {
				s.Node.Container(facts.EtcdServer).Running = false
				mounts := s.Node.Manifest(facts.EtcdServer).Mounts
				for i := range mounts {
					mounts[i].Host.Changed = s.Taken
				}
			},
			want: []string{"component.running"},
		},
		"a request that failed once behind a proxy that works": {
			recording: "api-proxy",
			change: func(s *facts.Snapshot) {
				s.Node.Kubelet.Log.Lines = []facts.LogLine{{Time: s.Taken, Text: `Get "https://192.0.2.11:6443/api/v1/nodes": EOF`}}
			},
		},
		"no route, where another node may enforce a policy": {
			recording: "datapath-routes-3",
			change:    func(s *facts.Snapshot) { s.DataPath.Isolated = facts.Known([]string{"default"}) },
		},
		"no route, from a pod with rules of its own": {
			recording: "datapath-routes-3",
			change:    func(s *facts.Snapshot) { s.DataPath.HasOwnRules = true },
		},
		"no masquerading, where CoreDNS has another upstream": {
			recording: "datapath-outside-2",
			change: func(s *facts.Snapshot) {
				s.Cluster.Settings[facts.CoreDNSConfig] = facts.Known(facts.Settings{{Name: "forward", Value: "192.0.2.53"}})
			},
		},
		"no outside names, where the Corefile cannot be read": {
			recording: "datapath-outside-3",
			change: func(s *facts.Snapshot) {
				s.Cluster.Settings[facts.CoreDNSConfig] = facts.Missing[facts.Settings](facts.Outcome{State: facts.Denied})
			},
		},
		"an extender that is back": {
			recording: "error-extender",
			change: func(s *facts.Snapshot) {
				for i := range s.Leads {
					s.Leads[i].Probe = facts.Probe{Result: facts.Reached}
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtures.Snapshot(t, test.recording)
			test.change(s)
			var got []string
			for _, f := range Run(s, Options{}) {
				if f.IsRootCause() {
					got = append(got, string(f.ID))
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func silenceKubelet(s *facts.Snapshot) {
	s.Node.Kubelet.Unit.Value.Started = s.Taken.Add(-time.Hour)
	s.Node.Kubelet.Health = facts.Probe{Result: facts.Refused}
}
