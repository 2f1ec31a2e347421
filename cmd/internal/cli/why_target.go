package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/creation"
	"kdoctor/kube"
)

const (
	kindPod     = "Pod"
	kindService = "Service"
)

// parseTarget reads NAME, KIND/NAME or KIND NAME, in kubectl's spellings. A bare name has no Kind.
func parseTarget(arguments []string) (facts.Owner, error) {
	spelled, name, hasKind := strings.Cut(strings.Join(arguments, "/"), "/")
	if !hasKind {
		return facts.Owner{Name: spelled}, nil
	}
	if name == "" || strings.Contains(name, "/") {
		return facts.Owner{}, fmt.Errorf("%q is neither NAME nor KIND/NAME", strings.Join(arguments, " "))
	}
	resource, _, _ := strings.Cut(strings.ToLower(spelled), ".") // as in deployments.v1.apps
	for kind, short := range map[string]string{
		kindPod: "po", kindService: "svc",
		"Deployment": "deploy", "DaemonSet": "ds", "StatefulSet": "sts", "ReplicaSet": "rs", "Job": "job",
	} {
		if resource == short || strings.TrimSuffix(resource, "s") == strings.ToLower(kind) {
			return facts.Owner{Kind: kind, Name: name}, nil
		}
	}
	return facts.Owner{}, fmt.Errorf("why does not know the kind %q; use pod, deploy, ds, sts, rs, job or svc", spelled)
}

// findTarget asks the cluster what a name stands for. A pod comes before anything else of its name.
func findTarget(ctx context.Context, client *apiserver.Client, wanted facts.Owner) facts.Fact[facts.Target] {
	if wanted.Kind != "" && wanted.Kind != kindPod {
		return kube.FindTarget(ctx, client, wanted)
	}
	pod := wanted
	pod.Kind = kindPod
	outcome := apiserver.OutcomeOf(client.Exists(ctx, apiserver.Pods(pod.Namespace).Named(pod.Name)))
	switch {
	case outcome.State != facts.Absent: // if it cannot be read, the list of pods says why
		return facts.Known(facts.Target{Owner: pod})
	case wanted.Kind == kindPod:
		return facts.Missing[facts.Target](outcome)
	}
	return kube.FindTarget(ctx, client, wanted)
}

// findRecordedTarget is findTarget for a snapshot, which has only what is stuck or is part of the system.
func findRecordedTarget(cluster *facts.Cluster, wanted facts.Owner) (facts.Target, bool) {
	var known []facts.Target
	for _, pod := range cluster.Pods.Value {
		known = append(known, facts.Target{Owner: facts.Owner{Kind: kindPod, Namespace: pod.Namespace, Name: pod.Name}})
	}
	for _, w := range cluster.Workloads.Value {
		known = append(known,
			facts.Target{Owner: w.Owner(), Wanted: w.Desired, Have: w.Desired - w.Missing, Ready: w.Ready})
	}
	for _, shortage := range cluster.Shortages.Value {
		known = append(known, facts.Target{Owner: shortage.Owner, Wanted: shortage.Wanted, Have: shortage.Have})
	}
	for i := range cluster.Pods.Value {
		if pod := &cluster.Pods.Value[i]; facts.Stuck(pod) {
			known = append(known, facts.Target{Owner: facts.OwnerOf(pod)})
		}
	}
	if backend := cluster.Backends[wanted.Namespace+"/"+wanted.Name]; backend.OK() {
		owner := facts.Owner{Kind: kindService, Namespace: wanted.Namespace, Name: wanted.Name}
		known = append(known, facts.Target{Owner: owner, Selector: labels.Set(backend.Value.Selector).String()})
	}
	for _, target := range known {
		owner := target.Owner
		if owner.Namespace == wanted.Namespace && owner.Name == wanted.Name &&
			owner.Kind == cmp.Or(wanted.Kind, owner.Kind) {
			return target, true
		}
	}
	return facts.Target{}, false
}

func noSuchTarget(wanted facts.Owner, where string) error {
	kind := cmp.Or(wanted.Kind, "pod, workload or Service")
	if kind == kindPod {
		kind = "pod"
	}
	return fmt.Errorf("there is no %s %q in namespace %s%s", kind, wanted.Name, wanted.Namespace, where)
}

// requireNamespace is an error only if the server says that there is none. Many users may not ask.
func requireNamespace(ctx context.Context, client *apiserver.Client, name string) error {
	if name == "" {
		return nil
	}
	if apiserver.OutcomeOf(client.Exists(ctx, apiserver.Namespaces().Named(name))).State == facts.Absent {
		return errors.New("there is no namespace " + name)
	}
	return nil
}

// diagnoseTarget explains a pod, a workload or a Service.
func diagnoseTarget(cluster *facts.Cluster, target facts.Target) ([]pods.Diagnosis, error) {
	owner := target.Owner
	if owner.Kind == kindPod {
		for i := range cluster.Pods.Value {
			if pod := &cluster.Pods.Value[i]; pod.Name == owner.Name && pod.Namespace == owner.Namespace {
				return []pods.Diagnosis{pods.Diagnose(cluster, pod)}, nil
			}
		}
		return nil, noSuchTarget(owner, "")
	}
	stuck := slices.DeleteFunc(pods.DiagnoseAll(cluster), func(d pods.Diagnosis) bool { return !belongsTo(d, target) })
	if owner.Kind == kindService {
		return append(creation.DiagnoseService(cluster, owner), stuck...), nil
	}
	return creation.DiagnoseWorkload(cluster, target, stuck), nil
}

func belongsTo(d pods.Diagnosis, target facts.Target) bool {
	if target.Selector == "" {
		return d.Owner == target.Owner
	}
	selector, err := labels.Parse(target.Selector)
	return err == nil && d.Pod.Namespace == target.Owner.Namespace && selector.Matches(labels.Set(d.Pod.Labels))
}
