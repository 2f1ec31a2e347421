package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/task"
)

// FindTarget looks up a workload or a Service. Without a kind, it takes the first that has the name.
func FindTarget(ctx context.Context, client *apiserver.Client, wanted facts.Owner) facts.Fact[facts.Target] {
	if wanted.Kind != "" {
		return apiserver.FactOf(getTarget(ctx, client, wanted))
	}
	candidates := task.Map(append(controllerKinds(), "Service"), func(kind string) facts.Fact[facts.Target] {
		return FindTarget(ctx, client, facts.Owner{Kind: kind, Namespace: wanted.Namespace, Name: wanted.Name})
	})
	result := candidates[0]
	for _, candidate := range candidates {
		if candidate.OK() {
			return candidate
		}
		// A user who may read only pods has still mistyped a pod's name.
		if candidate.State == facts.Denied {
			candidate.State = facts.Absent
		}
		if result.State == facts.Absent || result.State == facts.Denied {
			result = candidate
		}
	}
	return result
}

func getTarget(ctx context.Context, client *apiserver.Client, owner facts.Owner) (facts.Target, error) {
	if owner.Kind == "Service" {
		var service corev1.Service
		err := client.Get(ctx, apiserver.Services(owner.Namespace).Named(owner.Name), &service)
		return facts.Target{Owner: owner, Selector: labels.Set(service.Spec.Selector).String()}, err
	}
	c, err := getController(ctx, client, owner)
	if err != nil {
		return facts.Target{}, err
	}
	selector, err := metav1.LabelSelectorAsSelector(c.selector)
	if err != nil {
		return facts.Target{}, err
	}
	target := facts.Target{
		Owner:    owner,
		Selector: selector.String(),
		Wanted:   c.wanted,
		Have:     c.have,
		Ready:    c.ready,
		Idle:     c.idle,
		Failure:  redact.Line(c.failure),
	}
	if target.Failure != "" {
		failed := apiserver.Selector{Fields: "status.phase=Failed", Labels: target.Selector}
		keep := func(pod *corev1.Pod) { target.LastPod = pod.Name }
		_ = apiserver.ListSome(ctx, client, apiserver.Pods(owner.Namespace), failed, 1, keep) // only a hint
	}
	return target, nil
}
