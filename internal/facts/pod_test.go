package facts

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestOwnerOf(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		kind, name string
		controller bool
		want       string
	}{
		{"ReplicaSet", "web-5d8f", true, "Deployment ns/web"},
		{"ReplicaSet", "bare", true, "ReplicaSet ns/bare"},
		{"DaemonSet", "agent-5d8f", true, "DaemonSet ns/agent-5d8f"},
		{"Node", "cp1", true, "Pod ns/pod"},
		{"ConfigMap", "settings", false, "Pod ns/pod"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace:       "ns",
			Name:            "pod",
			Labels:          map[string]string{"pod-template-hash": "5d8f"},
			OwnerReferences: []metav1.OwnerReference{{Kind: test.kind, Name: test.name, Controller: &test.controller}},
		}}
		if got := OwnerOf(pod).String(); got != test.want {
			t.Errorf("with the owner %s %s: got %s, want %s", test.kind, test.name, got, test.want)
		}
	}
}

func TestCrashing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		exit    corev1.ContainerStateTerminated
		waiting string
		ready   bool
		want    bool
	}{
		"exited with an error":       {exit: corev1.ContainerStateTerminated{ExitCode: 1}, want: true},
		"exited without an error":    {},
		"keeps exiting without one":  {waiting: "CrashLoopBackOff", want: true},
		"is ready again":             {exit: corev1.ContainerStateTerminated{ExitCode: 1}, ready: true},
		"went down with its machine": {exit: corev1.ContainerStateTerminated{ExitCode: 255, Reason: "Unknown"}},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Ready:                test.ready,
			State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: test.waiting}},
			LastTerminationState: corev1.ContainerState{Terminated: &test.exit},
		}}}}
		if got := Crashing(pod) != nil; got != test.want {
			t.Errorf("%s: crashing is %t", name, got)
		}
	}
}

func TestHostPortsCountSidecarsButNotOtherInitContainers(t *testing.T) {
	t.Parallel()
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}, {ContainerPort: 81}}}},
		InitContainers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{HostPort: 82}}},
			{Ports: []corev1.ContainerPort{{HostPort: 83}}, RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)},
		},
	}}
	if got := HostPorts(pod); len(got) != 2 || got[0].HostPort != 80 || got[1].HostPort != 83 {
		t.Errorf("got %v, want the host ports 80 and 83", got)
	}
}
