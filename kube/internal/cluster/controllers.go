package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// controller is a workload of any kind.
type controller struct {
	kind     string
	meta     metav1.ObjectMeta
	selector *metav1.LabelSelector
	template corev1.PodTemplateSpec

	wanted, have, ready int
	refusal             refusal // from its conditions, which only Deployments and ReplicaSets have for this
	waits               bool    // it may hold back its next pod on purpose
	idle                string  // why it wants no pods
	failure             string  // why a Job has given up
}

// refusal is the error that a controller got for a pod.
type refusal struct {
	message     string
	first, last time.Time
}

func (c controller) owner() facts.Owner {
	return facts.Owner{Kind: c.kind, Namespace: c.meta.Namespace, Name: c.meta.Name}
}

func (c controller) lacksPods() bool {
	return c.meta.DeletionTimestamp == nil && (c.have < c.wanted || c.refusal.message != "")
}

// controllerKinds lists the kinds in the order in which a bare name is taken for one.
func controllerKinds() []string {
	return []string{"Deployment", "DaemonSet", "StatefulSet", "Job", "ReplicaSet"}
}

func getController(ctx context.Context, client *apiserver.Client, owner facts.Owner) (controller, error) {
	var c controller
	var err error
	switch namespace, name := owner.Namespace, owner.Name; owner.Kind {
	case "Deployment":
		var object appsv1.Deployment
		err = client.Get(ctx, apiserver.Deployments(namespace).Named(name), &object)
		c = ofDeployment(&object)
	case "ReplicaSet":
		var object appsv1.ReplicaSet
		err = client.Get(ctx, apiserver.ReplicaSets(namespace).Named(name), &object)
		c = ofReplicaSet(&object)
	case "DaemonSet":
		var object appsv1.DaemonSet
		err = client.Get(ctx, apiserver.DaemonSets(namespace).Named(name), &object)
		c = ofDaemonSet(&object)
	case "StatefulSet":
		var object appsv1.StatefulSet
		err = client.Get(ctx, apiserver.StatefulSets(namespace).Named(name), &object)
		c = ofStatefulSet(&object)
	case "Job":
		var object batchv1.Job
		err = client.Get(ctx, apiserver.Jobs(namespace).Named(name), &object)
		c = ofJob(&object)
	default:
		err = fmt.Errorf("%s is no kind of workload", owner.Kind)
	}
	c.kind = owner.Kind
	return c, err
}

const scaledToZero = "is scaled to zero"

func ofDeployment(object *appsv1.Deployment) controller {
	return controller{
		meta:     object.ObjectMeta,
		selector: object.Spec.Selector,
		template: object.Spec.Template,
		wanted:   int(ptr.Deref(object.Spec.Replicas, 0)),
		have:     int(object.Status.Replicas),
		ready:    int(object.Status.ReadyReplicas),
		refusal:  replicaFailure(object),
		idle:     scaledToZero,
	}
}

func replicaFailure(deployment *appsv1.Deployment) refusal {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Reason == failedCreate {
			return refusal{message: condition.Message, first: condition.LastTransitionTime.Time}
		}
	}
	return refusal{}
}

func ofReplicaSet(object *appsv1.ReplicaSet) controller {
	c := controller{
		meta:     object.ObjectMeta,
		selector: object.Spec.Selector,
		template: object.Spec.Template,
		wanted:   int(ptr.Deref(object.Spec.Replicas, 0)),
		have:     int(object.Status.Replicas),
		ready:    int(object.Status.ReadyReplicas),
		idle:     scaledToZero,
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Reason == failedCreate {
			c.refusal = refusal{message: condition.Message, first: condition.LastTransitionTime.Time}
		}
	}
	return c
}

func ofDaemonSet(object *appsv1.DaemonSet) controller {
	return controller{
		meta:     object.ObjectMeta,
		selector: object.Spec.Selector,
		template: object.Spec.Template,
		wanted:   int(object.Status.DesiredNumberScheduled),
		have:     int(object.Status.CurrentNumberScheduled),
		ready:    int(object.Status.NumberReady),
		idle:     "wants no pods: no node meets its nodeSelector, affinity and tolerations",
	}
}

func ofStatefulSet(object *appsv1.StatefulSet) controller {
	c := controller{
		meta:     object.ObjectMeta,
		selector: object.Spec.Selector,
		template: object.Spec.Template,
		wanted:   int(ptr.Deref(object.Spec.Replicas, 0)),
		have:     int(object.Status.Replicas),
		ready:    int(object.Status.ReadyReplicas),
		waits:    object.Status.AvailableReplicas < object.Status.Replicas, // it starts its pods one after another
		idle:     scaledToZero,
	}
	// Its containers mount volumes that only the controller adds.
	for _, claim := range object.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}
		c.template.Spec.Volumes = append(c.template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return c
}

func ofJob(object *batchv1.Job) controller {
	spec, status := &object.Spec, &object.Status
	c := controller{
		meta:     object.ObjectMeta,
		selector: spec.Selector,
		template: spec.Template,
		wanted:   int(ptr.Deref(spec.Parallelism, 1)),
		have:     int(status.Active),
		ready:    int(ptr.Deref(status.Ready, 0)),
		waits:    status.Failed > 0, // it backs off
		idle:     "needs no more pods",
	}
	if spec.Completions != nil {
		c.wanted = min(c.wanted, max(0, int(*spec.Completions-status.Succeeded)))
	} else if status.Succeeded > 0 { // in a work queue, one success ends the Job
		c.wanted = c.have
	}
	if ptr.Deref(spec.Suspend, false) {
		c.wanted, c.idle = 0, "is suspended"
	}
	for _, condition := range status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			c.wanted, c.idle = 0, "is complete"
		case condition.Type == batchv1.JobFailed:
			c.wanted, c.failure = 0, strings.TrimSuffix(condition.Reason+": "+condition.Message, ": ")
		}
	}
	return c
}

// pod returns a pod like those that the controller asks for. It has an owner, since policies often go by that.
func (c controller) pod() *corev1.Pod {
	owner := metav1.OwnerReference{
		APIVersion: "apps/v1",
		Kind:       c.kind,
		Name:       c.meta.Name,
		UID:        c.meta.UID,
		Controller: new(true),
	}
	switch c.kind {
	case "Job":
		owner.APIVersion = "batch/v1"
	case "Deployment":
		owner.Kind = "ReplicaSet"
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName:    c.meta.Name + "-",
			Labels:          c.template.Labels,
			Annotations:     c.template.Annotations,
			OwnerReferences: []metav1.OwnerReference{owner},
		},
		Spec: c.template.Spec,
	}
}
