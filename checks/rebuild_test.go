package checks

import (
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/fixtures"
)

func TestDrift(t *testing.T) {
	t.Parallel()
	set := func(component, name, value string) func(*facts.Snapshot) {
		return func(s *facts.Snapshot) {
			manifest := s.Node.Manifest(component)
			manifest.Flags = slices.DeleteFunc(manifest.Flags, func(flag facts.Setting) bool { return flag.Name == name })
			if value != "" {
				manifest.Flags = append(manifest.Flags, facts.Setting{Name: name, Value: value, Source: manifest.Path})
			}
		}
	}
	for want, change := range map[string]func(*facts.Snapshot){
		"":                                       set(facts.EtcdServer, "listen-metrics-urls", "http://[::1]:2381"),
		"would drop --profiling=false":           set(facts.APIServer, "profiling", "false"),
		"would bring back --audit-log-path=/var": set(facts.APIServer, "audit-log-path", ""),
		"would bring back --client-ca-file":      set(facts.APIServer, "client-ca-file", ""),
		"=AlwaysAllow to Node,RBAC":              set(facts.APIServer, "authorization-mode", "AlwaysAllow"),
		"=127.0.0.1 to 0.0.0.0":                  set(facts.Scheduler, "bind-address", "127.0.0.1"),
		"would bring back --cluster-cidr=10.244": set(facts.ControllerManager, "cluster-cidr", ""),
		"would move etcd from its data in /restored to /data/etcd": func(s *facts.Snapshot) {
			for i, mount := range s.Node.Manifest(facts.EtcdServer).Mounts {
				if mount.MountPath == "/data/etcd" {
					s.Node.Manifest(facts.EtcdServer).Mounts[i].Host.Path = "/restored"
				}
			}
		},
		"would bring back the volume /var/log/audit": func(s *facts.Snapshot) {
			manifest := s.Node.Manifest(facts.APIServer)
			manifest.Mounts = slices.DeleteFunc(manifest.Mounts, func(m facts.Mount) bool { return m.MountPath == "/var/log/audit" })
		},
	} {
		s := fixtures.Snapshot(t, "rebuild-rich")
		change(s)
		f := findingOf(s, checkid.ManifestDrift)
		isPass := want == "" && f.Status == finding.Pass
		if !isPass && (f.Status != finding.Warn || len(f.Evidence) != 1 || !strings.Contains(f.Evidence[0].Detail, want) || want == "") {
			t.Errorf("want %q, got %s %v", want, f.Status, f.Evidence)
		}
	}
}

func TestInitIsNotCalledUnfinishedForWhatWasMeant(t *testing.T) {
	t.Parallel()
	withoutProxy := func(s *facts.Snapshot) {
		isProxy := func(w facts.Workload) bool { return w.Name == "kube-proxy" }
		s.Cluster.Workloads.Value = slices.DeleteFunc(s.Cluster.Workloads.Value, isProxy)
		s.Cluster.Settings[facts.KubeProxyConfig] = facts.Missing[facts.Settings](facts.Outcome{State: facts.Absent})
	}
	for name, test := range map[string]struct {
		ready, skipped, running bool
		want                    finding.Status
	}{
		"stopped before the last phase": {want: finding.Warn},
		"told to skip it":               {skipped: true, want: finding.Pass},
		"a cluster in use":              {ready: true, want: finding.Pass},
		"still running":                 {running: true, want: finding.Warn},
	} {
		s := fixtures.Snapshot(t, "journey-first-mount")
		if test.ready {
			s = fixtures.Snapshot(t, "rebuild-rich")
		}
		withoutProxy(s)
		if test.skipped {
			recorded := s.Cluster.Settings[facts.KubeadmConfigMap]
			recorded.Value = append(recorded.Value, facts.Setting{Name: "proxy.disabled", Value: "true"})
			s.Cluster.Settings[facts.KubeadmConfigMap] = recorded
		}
		s.Node.InitRuns = test.running
		if f := findingOf(s, checkid.InitPhases); f.Status != test.want || f.Starting != test.running {
			t.Errorf("%s: %s %s", name, f.Status, f.Summary)
		}
	}
}

func findingOf(s *facts.Snapshot, id checkid.ID) finding.Finding {
	findings := Run(s, Options{})
	return findings[slices.IndexFunc(findings, func(f finding.Finding) bool { return f.ID == id })]
}
