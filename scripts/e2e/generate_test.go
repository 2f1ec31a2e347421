//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
)

type object = map[string]any

// dice makes random nodes and pods from small sets of values, so that they often collide.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) node(name string) object {
	labels := object{"kubernetes.io/hostname": name}
	for _, key := range []string{"zone", "disk", "rank"} {
		if d.chance(75) {
			labels[key] = oneOf(d, "1", "2")
		}
	}
	var taints []object
	for _, key := range []string{"gpu", "team"} {
		if d.chance(20) {
			taints = append(taints, object{
				"key":    key,
				"value":  oneOf(d, "", "a"),
				"effect": oneOf(d, "NoSchedule", "NoExecute", "PreferNoSchedule"),
			})
		}
	}
	room := object{
		"cpu":               oneOf(d, "1", "2", "4"),
		"memory":            oneOf(d, "2Gi", "4Gi"),
		"ephemeral-storage": "2Gi",
		"pods":              oneOf(d, "2", "110", "110", "110"),
	}
	if d.chance(40) {
		room["example.com/gpu"] = "2"
	}
	return object{
		"metadata": object{"name": name, "labels": labels},
		"spec":     object{"taints": taints, "unschedulable": d.chance(10)},
		"status":   object{"allocatable": room, "capacity": room},
	}
}

func (d dice) container(name string) object {
	requests, limits := object{}, object{}
	for _, resource := range [][]string{{"cpu", "100m", "500m", "1"}, {"memory", "128Mi", "1Gi"}, {"ephemeral-storage", "1Mi", "1Gi"}} {
		if d.chance(35) {
			requests[resource[0]] = oneOf(d, resource[1:]...)
		}
	}
	if d.chance(6) {
		limits["example.com/gpu"] = "1"
	}
	container := object{"name": name, "image": "none", "resources": object{"requests": requests, "limits": limits}}
	if d.chance(15) {
		container["ports"] = []object{{
			"containerPort": 80,
			"hostPort":      80 + len(name),
			"protocol":      oneOf(d, "TCP", "TCP", "UDP"),
			"hostIP":        oneOf(d, "", "192.0.2.1", "192.0.2.2"),
		}}
	}
	return container
}

func (d dice) expression() object {
	key := oneOf(d, "zone", "disk", "rank")
	withValue := object{"key": key, "operator": oneOf(d, "In", "NotIn", "Gt", "Lt"), "values": []string{oneOf(d, "1", "2")}}
	withoutValue := object{"key": key, "operator": oneOf(d, "Exists", "DoesNotExist")}
	return oneOf(d, withValue, withoutValue)
}

func (d dice) podTerm() object {
	term := object{
		"topologyKey":   oneOf(d, "zone", "kubernetes.io/hostname"),
		"labelSelector": object{"matchLabels": object{"app": oneOf(d, "a", "b", "c")}},
	}
	if d.chance(30) {
		term["namespaceSelector"] = oneOf(d, object{}, object{"matchLabels": object{"kubernetes.io/metadata.name": "kube-public"}})
	}
	return term
}

// pod has only what a placed pod contributes. wishes adds the rest.
func (d dice) pod(name string) (pod, spec object) {
	spec = object{"containers": []object{d.container("c")}, "affinity": object{}, "terminationGracePeriodSeconds": 0}
	var initContainers []object
	for i := 0; i < 2 && d.chance(20); i++ {
		container := d.container(fmt.Sprint("init", i))
		delete(container, "ports")
		if d.chance(50) {
			container["restartPolicy"] = "Always"
		}
		initContainers = append(initContainers, container)
	}
	spec["initContainers"] = initContainers
	if d.chance(10) {
		spec["runtimeClassName"] = "heavy"
	}
	if d.chance(12) {
		spec["affinity"].(object)["podAntiAffinity"] = object{"requiredDuringSchedulingIgnoredDuringExecution": []object{d.podTerm()}}
	}
	return object{"metadata": object{"name": name, "labels": object{"app": oneOf(d, "a", "b", "c")}}, "spec": spec}, spec
}

func (d dice) wishes(spec object) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	affinity := spec["affinity"].(object)
	if d.chance(40) {
		spec["tolerations"] = []object{oneOf(d,
			object{"operator": "Exists"},
			object{"key": "gpu", "operator": "Exists"},
			object{"key": "team", "value": "a", "effect": "NoSchedule"},
		)}
	}
	if d.chance(25) {
		spec["nodeSelector"] = object{oneOf(d, "zone", "disk"): oneOf(d, "1", "2")}
	}
	terms := []object{{"matchExpressions": []object{d.expression()}}, {"matchExpressions": []object{d.expression(), d.expression()}}}
	if d.chance(20) {
		affinity["nodeAffinity"] = object{required: object{"nodeSelectorTerms": terms[d.IntN(2):]}}
	}
	if d.chance(15) {
		affinity["podAffinity"] = object{required: []object{d.podTerm(), d.podTerm()}[d.IntN(2):]}
	}
	if d.chance(25) {
		spread := d.podTerm()
		delete(spread, "namespaceSelector")
		spread["maxSkew"] = 1
		spread["whenUnsatisfiable"] = "DoNotSchedule"
		spread["nodeAffinityPolicy"] = oneOf(d, "Honor", "Ignore")
		spread["nodeTaintsPolicy"] = oneOf(d, "Honor", "Ignore")
		spread["minDomains"] = oneOf(d, 1, 1, 3)
		spec["topologySpreadConstraints"] = []object{spread}
	}
	if d.chance(15) {
		claim := oneOf(d, "zone-1", "zone-1", "zone-2", "zone-2", "unbound", "absent")
		spec["volumes"] = []object{{"name": "v", "persistentVolumeClaim": object{"claimName": claim}}}
	}
}
