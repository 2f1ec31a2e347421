//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/pods/scheduler"
	"kdoctor/kube"
)

var (
	cases = flag.Int("cases", 100, "how many pods to compare with the real scheduler")
	seed  = flag.Uint64("seed", 1, "of the random pods and nodes")
)

func podsOf(namespace string) string { return "/api/v1/namespaces/" + namespace + "/pods" }

// placed waits for the scheduler's word on a pod. If it should fit, a first refusal may come from a cache that lags.
func (c *controlPlane) placed(name string, expected bool) (pod corev1.Pod, placed bool) {
	start := time.Now()
	c.until("the scheduler", time.Minute, func() bool {
		pod = corev1.Pod{}
		c.must(c.client.Get(c.Context(), apiserver.Pods("default").Named(name), &pod))
		refused := facts.PodCondition(&pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
		mayLag := expected && time.Since(start) < 15*time.Second
		return pod.Spec.NodeName != "" || (refused && !mayLag)
	})
	return pod, pod.Spec.NodeName != ""
}

// newWorld replaces all nodes and pods, and waits until the scheduler has seen that.
func (c *controlPlane) newWorld(d dice, number int) {
	for _, path := range []string{podsOf("default"), podsOf("kube-public"), "/api/v1/nodes"} {
		c.send(http.MethodDelete, path, "")
	}
	nodes := 1 + d.IntN(4)
	for i := range nodes {
		c.create("/api/v1/nodes", d.node(fmt.Sprint("n", number, "-", i)))
	}
	for i := range d.IntN(2 * nodes) {
		pod, spec := d.pod(fmt.Sprint("placed-", i))
		spec["nodeName"] = fmt.Sprint("n", number, "-", d.IntN(nodes))
		c.create(podsOf(oneOf(d, "default", "default", "kube-public")), pod)
	}
	// The scheduler sees changes in order, so it has seen all once it places a pod on the last node.
	last := fmt.Sprint("last-", number)
	c.create("/api/v1/nodes", object{
		"metadata": object{"name": last, "labels": object{last: ""}},
		"status":   object{"allocatable": object{"pods": "0"}},
	})
	c.create(podsOf("default"), object{
		"metadata": object{"name": last},
		"spec":     object{"nodeSelector": object{last: ""}, "containers": []object{{"name": "c", "image": "none"}}},
	})
	c.send(http.MethodPatch, "/api/v1/nodes/"+last+"/status", `{"status":{"allocatable":{"pods":"1"}}}`)
	c.placed(last, true)
}

func (c *controlPlane) createRuntimeClass() {
	c.create("/apis/node.k8s.io/v1/runtimeclasses", object{
		"metadata": object{"name": "heavy"},
		"handler":  "h",
		"overhead": object{"podFixed": object{"cpu": "600m"}},
	})
}

func (c *controlPlane) createVolumes() {
	const claims = "/api/v1/namespaces/default/persistentvolumeclaims"
	modes := []string{"ReadWriteOnce"}
	claim := func(volume string) object {
		return object{"volumeName": volume, "accessModes": modes, "resources": object{"requests": object{"storage": "1"}}}
	}
	c.create(claims, object{"metadata": object{"name": "unbound"}, "spec": claim("")})
	for _, zone := range []string{"1", "2"} {
		name := "zone-" + zone
		terms := []object{{"matchExpressions": []object{{"key": "zone", "operator": "In", "values": []string{zone}}}}}
		c.create("/api/v1/persistentvolumes", object{"metadata": object{"name": name}, "spec": object{
			"accessModes":  modes,
			"capacity":     object{"storage": "1"},
			"local":        object{"path": "/v"},
			"nodeAffinity": object{"required": object{"nodeSelectorTerms": terms}},
		}})
		c.create(claims, object{
			"metadata": object{"name": name, "annotations": object{"pv.kubernetes.io/bind-completed": "yes"}},
			"spec":     claim(name),
		})
		c.send(http.MethodPatch, claims+"/"+name+"/status", `{"status":{"phase":"Bound"}}`)
	}
}

// compare has kdoctor and the scheduler judge one random pod. It reports whether the pod fit at once,
// and whether a change that kdoctor suggested was applied.
func (c *controlPlane) compare(d dice, name string) (fit, changed bool) {
	wanted, spec := d.pod(name)
	d.wishes(spec)
	// A gate holds the pod back until kdoctor has given its verdict.
	spec["schedulingGates"] = []object{{"name": "test"}}
	c.create(podsOf("default"), wanted)
	cluster := kube.Cluster(c.Context(), c.client, apiserver.Scope{Taken: time.Now(), PodsOnly: true, Namespace: "default", Pod: name})
	pod := &cluster.Pods.Value[0]
	pod.Spec.SchedulingGates = nil
	verdict := scheduler.NewModel(&cluster).Explain(pod)

	path := podsOf("default") + "/" + name
	c.send(http.MethodPatch, path, `{"spec":{"schedulingGates":null}}`)
	after, placed := c.placed(name, verdict.Schedulable())
	fail := func(problem string) {
		details, _ := json.Marshal([]any{verdict, pod.Spec, pod.Labels, cluster.Nodes.Value, cluster.Scheduling.Placed.Value})
		message := facts.PodCondition(&after, corev1.PodScheduled).Message
		c.Errorf("%s: %s\nthe scheduler: %s %s\n%s", name, problem, after.Spec.NodeName, message, details)
	}
	switch {
	case placed != verdict.Schedulable(), placed && !slices.Contains(verdict.Fits, after.Spec.NodeName):
		fail("the verdicts differ")
	case placed:
		fit = true
	default:
		// The first change is the one that users try, so it has two chances.
		change := oneOf(d, slices.Concat(verdict.Changes, verdict.Changes[:1])...)
		if len(change.Commands) == 0 {
			break
		}
		changed = true
		said, err := c.command("bash", "-ec", strings.Join(change.Commands, "\n")).CombinedOutput()
		after, placed = c.placed(name, true)
		if err != nil || !placed {
			fail(fmt.Sprintf("%q did not help: %s", change.Commands, said))
		}
	}
	if !placed {
		c.send(http.MethodDelete, path, "")
	}
	return fit, changed
}

func TestAgreementWithTheScheduler(t *testing.T) {
	t.Parallel()
	c := startEtcd(t)
	c.startAPIServer()
	c.createRuntimeClass()
	c.createVolumes()
	c.startScheduler()
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	fitting, helped := 0, 0
	for i := range *cases {
		if i%5 == 0 {
			c.newWorld(d, i)
		}
		fit, changed := c.compare(d, fmt.Sprint("pod-", i))
		if fit {
			fitting++
		}
		if changed {
			helped++
		}
	}
	t.Logf("%d cases: %d fit, and %d more once a suggested change was applied", *cases, fitting, helped)
}
