package scheduler

import (
	"testing"

	"kdoctor/internal/facts"
)

func taint(key string) string { return "taints: [{key: " + key + ", effect: NoSchedule}]" }

func TestOwnersPatches(t *testing.T) {
	owned := func(version, kind, name, labels string, want ...string) scene {
		return scene{
			meta: "labels: {" + labels + "}, " +
				"ownerReferences: [{controller: true, apiVersion: " + version + ", kind: " + kind + ", name: '" + name + "'}]",
			spec: "tolerations: [{key: own, operator: Exists}, " +
				"{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]",
			nodes: node("a", "", taint("t"), ""),
			want:  want,
		}
	}
	const (
		entry    = `{"key":"t","operator":"Exists","effect":"NoSchedule"}`
		template = ` -p '{"spec":{"template":{"spec":{"tolerations":[{"key":"own","operator":"Exists"},` + entry + `]}}}}'` + "\n"
		livePod  = `$ kubectl -n ns patch pod p --type=json -p '[{"op":"add","path":"/spec/tolerations/-","value":` + entry + `}]'`
		deletion = "$ kubectl -n ns delete pod p"
	)
	play(t, map[string]scene{
		"Deployment": owned("apps/v1", "ReplicaSet", "web-1", "pod-template-hash: '1'",
			"patch deployment web"+template+"partly", "restarts the Deployment's running pods"),
		"ReplicaSet":       owned("apps/v1", "ReplicaSet", "web", "", "patch replicaset web"+template+deletion),
		"StatefulSet":      owned("apps/v1", "StatefulSet", "db", "", "patch statefulset db"+template+deletion),
		"DaemonSet":        owned("apps/v1", "DaemonSet", "d", "", "patch daemonset d"+template+"partly"),
		"Job":              owned("batch/v1", "Job", "j", "", livePod, "in this pod only"),
		"namesake of kind": owned("apps.kruise.io/v1beta1", "StatefulSet", "db", "", livePod),
		"Rollout":          owned("apps/v1", "ReplicaSet", "web-1", "rollouts-pod-template-hash: '1'", livePod),
		"name like a flag": owned("apps/v1", "StatefulSet", "--all", "", livePod),
		"none": {
			nodes: node("a", "", taint("t"), ""),
			want:  says{`"path":"/spec/tolerations","value":[` + entry, "$ kubectl taint node a t:NoSchedule-"},
		},
	})
}

func TestAControllersTaintIsNeverRemoved(t *testing.T) {
	scenes := map[string]scene{}
	for _, key := range []string{
		"node.kubernetes.io/not-ready", facts.CloudTaint, "node.cilium.io/agent-not-ready",
		"ToBeDeletedByClusterAutoscaler", "cni.istio.io/not-ready",
		"readiness.k8s.io/network",
		"startup-taint.cluster-autoscaler.kubernetes.io/gpu", "aws-node-termination-handler/spot-itn",
	} {
		scenes[key] = scene{nodes: node("a", "", taint(key), ""), want: says{"a controller manages", "patch pod"},
			not: says{"kubectl taint"}}
	}
	play(t, scenes)
}

func TestAdvice(t *testing.T) {
	controlPlane := node("cp", "", taint(facts.ControlPlaneTaint), "cpu: 4")
	play(t, map[string]scene{
		"full workers come before the control plane": {
			spec:  requests("cpu: 2"),
			nodes: controlPlane + node("w", "", "", "cpu: 1"),
			want:  says{"1. To let it run: request 1 less cpu", "2. Tolerate"},
			not:   says{"kubectl taint"},
		},
		"a lone control plane may lose its taint": {nodes: controlPlane, want: says{"kubectl taint node cp"}},
		"one patch for all taints, though it is not enough": {
			spec:  requests("cpu: 2"),
			nodes: node("a", "", "taints: [{key: s, effect: NoSchedule}, {key: t, effect: NoSchedule}]", "cpu: 1"),
			want:  says{"partly [kubectl -n ns patch pod p", `"NoSchedule"},{"key":"t"`},
			not:   says{"$ kubectl"},
		},
		"the cuts fit one node": {
			spec:  requests("cpu: 4, memory: 4Gi"),
			nodes: node("a", "", "", "cpu: 3, memory: 1Gi") + node("b", "", "", "cpu: 2, memory: 3Gi"),
			want:  says{"request 2 less cpu and 1Gi less memory"},
		},
		"a need is rounded up": {
			spec:  requests("memory: 1G"),
			nodes: node("a", "", "", "memory: 950Mi"),
			want:  says{"requests 954Mi", "4Mi less"},
		},
		"no cut exceeds the request": {
			spec:   requests("cpu: 1"),
			nodes:  node("a", "", "", "cpu: 1"),
			placed: "{requests: {cpu: 3000}, nodes: {a: 1}}",
			want:   says{"make room on a"},
			not:    says{"less"},
		},
		"no GPU at all": {spec: requests("x.io/gpu: 1"), want: says{"device plugin"}, not: says{"make room"}},
	})
}
