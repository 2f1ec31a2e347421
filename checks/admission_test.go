package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func TestAdmissionBeyondTheLab(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*facts.Snapshot)
		want   []string
	}{
		"a webhook whose pod does not get ready": {
			change: func(s *facts.Snapshot) { addWebhook(s, time.Hour, facts.SystemPodWrite) },
			want:   []string{"fail admission.webhooks"},
		},
		"the same while that pod starts": {
			change: func(s *facts.Snapshot) { addWebhook(s, time.Second, facts.SystemPodWrite) },
			want:   []string{"warn admission.webhooks"},
		},
		"the same for users' pods": {
			change: func(s *facts.Snapshot) { addWebhook(s, time.Hour, facts.UserPodWrite) },
			want:   []string{"warn admission.webhooks"},
		},
		"the same with failurePolicy Ignore": {
			change: func(s *facts.Snapshot) { addWebhook(s, time.Hour, facts.SystemPodWrite).FailsOpen = true },
			want:   []string{"warn admission.webhooks"},
		},
		"matchConditions that may exempt the leaders, which still lead": {
			change: func(s *facts.Snapshot) { addWebhook(s, time.Hour, facts.LeaderLeaseWrite).Conditional = true },
			want:   []string{"warn admission.webhooks"},
		},
		"a webhook whose node is down": {
			change: func(s *facts.Snapshot) {
				addWebhook(s, time.Hour, facts.SystemPodWrite)
				silenceWorker(s)
			},
			want: []string{"fail node.ready", "fail admission.webhooks < node.ready"},
		},
		"a webhook that blocks the heartbeat of its own node": {
			change: func(s *facts.Snapshot) {
				addWebhook(s, time.Hour, facts.NodeLeaseWrite)
				silenceWorker(s)
			},
			want: []string{"fail node.ready < admission.webhooks", "fail admission.webhooks"},
		},
		"kube-proxy lacks a pod for an instant": {
			change: func(s *facts.Snapshot) { dropKubeProxyPod(s, false) },
			want:   []string{"warn kube-proxy.ready"},
		},
		"kube-proxy lacks a pod in a rollout": {
			change: func(s *facts.Snapshot) { dropKubeProxyPod(s, true).Updating = true },
			want:   []string{"warn kube-proxy.ready"},
		},
		"kube-proxy lacks a pod in a join": {
			change: func(s *facts.Snapshot) {
				dropKubeProxyPod(s, true)
				s.Cluster.Node("w1").CreationTimestamp = metav1.NewTime(s.Cluster.ServerTime)
			},
			want: []string{"warn kube-proxy.ready"},
		},
		"kube-proxy goes on lacking a pod": {
			change: func(s *facts.Snapshot) { dropKubeProxyPod(s, true) },
			want:   []string{"fail kube-proxy.ready"},
		},
		"a CNI plugin's agent goes on lacking a pod": {
			change: func(s *facts.Snapshot) { addShortDaemonSet(s, "kindnet") },
			want:   []string{"fail cni.pods"},
		},
		"another DaemonSet does": {
			change: func(s *facts.Snapshot) { addShortDaemonSet(s, "exporter") },
			want:   []string{"warn pod.missing"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtures.Snapshot(t, "healthy")
			letAnHourPass(s)
			test.change(s)
			if diff := cmp.Diff(test.want, verdicts(Run(s, Options{}))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// addWebhook adds one whose only pod, on w1, has not been ready for so long.
func addWebhook(s *facts.Snapshot, age time.Duration, intercepts ...facts.Write) *facts.Webhook {
	service := facts.ServiceRef{Namespace: "hooks", Name: "guard", Port: 443}
	pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: "w1"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	pod.Namespace, pod.Name = service.Namespace, service.Name
	pod.CreationTimestamp = metav1.NewTime(s.Cluster.ServerTime.Add(-age))
	s.Cluster.Backends = map[string]facts.Fact[facts.Backend]{service.Key(): facts.Known(facts.Backend{
		Selector:  map[string]string{"app": "guard"},
		Ports:     []facts.BackendPort{{Port: service.Port, Target: "8443"}},
		Endpoints: facts.Outcome{State: facts.OK},
		Pods:      facts.Known([]corev1.Pod{pod}),
	})}
	s.Cluster.Webhooks = facts.Known([]facts.Webhook{
		{Name: "guard.example", Host: "guard.hooks.svc:443", Service: service, Intercepts: intercepts},
	})
	return &s.Cluster.Webhooks.Value[0]
}

func silenceWorker(s *facts.Snapshot) {
	s.Cluster.Node("w1").Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown},
	}
}

// dropKubeProxyPod takes one pod from the DaemonSet's status. lasting says that a second look saw the same.
func dropKubeProxyPod(s *facts.Snapshot, lasting bool) *facts.Workload {
	workloads := s.Cluster.Workloads.Value
	set := &workloads[slices.IndexFunc(workloads, func(w facts.Workload) bool { return w.Name == "kube-proxy" })]
	set.Missing, set.Ready = 1, 1
	s.Cluster.Shortages = facts.Known[[]facts.Shortage](nil)
	if lasting {
		s.Cluster.Shortages.Value = []facts.Shortage{{Owner: set.Owner(), Wanted: 2, Have: 1}}
	}
	return set
}

func addShortDaemonSet(s *facts.Snapshot, name string) {
	set := facts.Workload{Kind: "DaemonSet", Namespace: "kube-system", Name: name, Desired: 2, Ready: 1, Missing: 1}
	s.Cluster.Workloads.Value = append(s.Cluster.Workloads.Value, set)
	s.Cluster.Shortages = facts.Known([]facts.Shortage{{Owner: set.Owner(), Wanted: 2, Have: 1}})
}
