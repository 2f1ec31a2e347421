//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// fill writes nodes with 30 pods each, and 1,000 pods that fit nowhere, straight into etcd.
func (c *controlPlane) fill(nodes int) {
	var batch []object
	flush := func() {
		body, _ := json.Marshal(object{"success": batch})
		c.until("etcd", time.Minute, func() bool {
			response, err := http.Post(c.etcd+"/v3/kv/txn", "application/json", bytes.NewReader(body))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
		batch = nil
	}
	put := func(key, kind string, value interface{ Marshal() ([]byte, error) }) {
		raw, _ := value.Marshal()
		wrapped, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: raw}).Marshal()
		if batch = append(batch, object{"requestPut": object{"key": []byte("/registry/" + key), "value": append([]byte("k8s\x00"), wrapped...)}}); len(batch) == 1000 {
			flush()
		}
	}
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
	}
	for i := range nodes {
		name, room := fmt.Sprint("node-", i), amounts("16", "64Gi")
		room["pods"] = resource.MustParse("110")
		put("minions/"+name, "Node", &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"kubernetes.io/hostname": name, "zone": fmt.Sprint(i % 3)}},
			Status:     corev1.NodeStatus{Allocatable: room, Capacity: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	const pending, replicas = 1000, 50
	for i := range 30*nodes + pending {
		name, owner := fmt.Sprint("pod-", i), fmt.Sprint("app-", i/replicas)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Labels: map[string]string{"app": owner},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(owner), Controller: new(true)}}},
			Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i%nodes), Containers: []corev1.Container{{Name: "app", Image: "example.com/" + owner, Resources: corev1.ResourceRequirements{Requests: amounts("100m", "128Mi")}}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
				ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
		}
		if i < pending {
			pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Requests = "", amounts("15", "1Gi")
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}}}
		}
		put("pods/default/"+name, "Pod", pod)
	}
	flush()
}

// BenchmarkScale runs why, check and kubectl against one API server that is full of objects.
// check also probes the machine's network, so run this in a namespace, as make bench does.
func BenchmarkScale(b *testing.B) {
	kdoctor, _ := filepath.Abs("../../bin/kdoctor")
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			c := startEtcd(b)
			c.fill(nodes)
			c.startAPIServer()
			for _, command := range [][]string{{"kubectl", c.bin + "kubectl", "get", "nodes,pods", "-A", "-o", "json"}, {"why", kdoctor, "why", "--kubeconfig", c.kubeconfig},
				{"check", kdoctor, "check", "--kubeconfig", c.kubeconfig, "--no-network", "--timeout", "1m"}} {
				b.Run(command[0], func(b *testing.B) {
					var run *exec.Cmd
					for b.Loop() {
						run = c.command(command[1], command[2:]...)
						if err := run.Run(); run.ProcessState.ExitCode() > 1 {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MB")
				})
			}
		})
	}
}
