package remediate

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// patch reads an object, asks for the fields to change, and sends those on condition that nobody
// else has written meanwhile. If somebody has, it starts over.
func patch[T any, P interface {
	*T
	runtime.Object
	GetResourceVersion() string
}](ctx context.Context, m *machine, ref apiserver.Ref, edit func(P) (map[string]any, error)) error {
	const attempts = 20
	client, err := m.cluster(ctx)
	for attempt := 0; client != nil && (attempt == 0 || apierrors.IsConflict(err) && attempt < attempts); attempt++ {
		object := P(new(T))
		if err = client.Get(ctx, ref, object); err != nil {
			break
		}
		fields, editErr := edit(object)
		if editErr != nil || len(fields) == 0 {
			return editErr
		}
		metadata, _ := fields["metadata"].(map[string]any)
		fields["metadata"] = map[string]any{"resourceVersion": object.GetResourceVersion()}
		maps.Copy(fields["metadata"].(map[string]any), metadata)
		err = client.MergePatch(ctx, ref, fields)
	}
	return err
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// nodeEdit changes a Node's taints, cordon or labels, and nothing else of it.
type nodeEdit struct {
	Name     string            `json:"name"`
	UID      string            `json:"uid"`
	Remove   []corev1.Taint    `json:"remove,omitempty"`
	Add      []corev1.Taint    `json:"add,omitempty"`
	Uncordon bool              `json:"uncordon,omitempty"`
	Unlabel  map[string]string `json:"unlabel,omitempty"`
}

func (e *nodeEdit) describe() Description {
	var parts []string
	for _, taint := range e.Remove {
		parts = append(parts, "remove the taint "+taint.ToString())
	}
	for _, taint := range e.Add {
		parts = append(parts, "add the taint "+taint.ToString())
	}
	if e.Uncordon {
		parts = append(parts, "uncordon")
	}
	for key := range e.Unlabel {
		parts = append(parts, "remove the label "+key)
	}
	return Description{Text: "Node " + e.Name + ": " + strings.Join(parts, ", ")}
}

func (e *nodeEdit) apply(ctx context.Context, m *machine) error { return e.send(ctx, m, false) }

func (e *nodeEdit) undo(ctx context.Context, m *machine) error {
	return unlessGone(e.send(ctx, m, true))
}

func (e *nodeEdit) send(ctx context.Context, m *machine, back bool) error {
	remove, add := e.Remove, e.Add
	if back {
		remove, add = add, remove
	}
	return patch(ctx, m, apiserver.Nodes().Named(e.Name), func(node *corev1.Node) (map[string]any, error) {
		if string(node.UID) != e.UID && !m.force {
			return nil, fmt.Errorf("the Node %s is not the one that the plan was made for", e.Name)
		}
		among := func(taints []corev1.Taint) func(corev1.Taint) bool {
			return func(t corev1.Taint) bool {
				return slices.ContainsFunc(taints, func(other corev1.Taint) bool { return t.MatchTaint(&other) })
			}
		}
		taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), among(remove))
		spec := map[string]any{"taints": append(taints, slices.DeleteFunc(slices.Clone(add), among(taints))...)}
		if e.Uncordon {
			spec["unschedulable"] = back
		}
		labels := map[string]any{}
		for key, value := range e.Unlabel {
			if labels[key] = nil; back {
				labels[key] = value
			}
		}
		return map[string]any{"spec": spec, "metadata": map[string]any{"labels": labels}}, nil
	})
}

// objectEdit creates an RBAC object, or adds items to one of its lists. It takes nothing away.
type objectEdit struct {
	Kind   string         `json:"kind"`
	Name   string         `json:"name"`
	Create map[string]any `json:"create,omitempty"`
	List   string         `json:"list,omitempty"`
	Items  []any          `json:"items,omitempty"`
}

func rbacRef(kind string) apiserver.Ref {
	if kind == "ClusterRole" {
		return apiserver.ClusterRoles()
	}
	return apiserver.ClusterRoleBindings()
}

func (e *objectEdit) describe() Description {
	verb, added := "Create ", e.Create
	if added == nil {
		verb, added = "Add to ", map[string]any{e.List: e.Items}
	}
	text, _ := yaml.Marshal(added)
	return Description{Text: verb + e.Kind + " " + e.Name, Diff: diff(e.Kind+"/"+e.Name, "", string(text))}
}

func (e *objectEdit) editList(ctx context.Context, m *machine, add bool) error {
	return patch(ctx, m, rbacRef(e.Kind).Named(e.Name), func(object *unstructured.Unstructured) (map[string]any, error) {
		items, _ := object.Object[e.List].([]any)
		items = slices.DeleteFunc(items, func(item any) bool {
			return slices.ContainsFunc(e.Items, func(own any) bool { return reflect.DeepEqual(own, item) })
		})
		if add {
			items = append(items, e.Items...)
		}
		return map[string]any{e.List: items}, nil
	})
}

func (e *objectEdit) apply(ctx context.Context, m *machine) error {
	client, err := m.cluster(ctx)
	if err != nil {
		return err
	} else if e.Create == nil {
		return e.editList(ctx, m, true)
	}
	if err := client.Create(ctx, rbacRef(e.Kind), e.Create); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (e *objectEdit) undo(ctx context.Context, m *machine) error {
	client, err := m.cluster(ctx)
	if err != nil {
		return err
	} else if e.Create == nil {
		return unlessGone(e.editList(ctx, m, false))
	}
	var now unstructured.Unstructured
	path := rbacRef(e.Kind).Named(e.Name)
	if err := client.Get(ctx, path, &now); err != nil {
		return unlessGone(err)
	}
	for _, field := range []string{"rules", "subjects", "roleRef"} {
		if !reflect.DeepEqual(now.Object[field], e.Create[field]) && !m.force {
			return fmt.Errorf("%s %s has been changed by somebody else", e.Kind, e.Name)
		}
	}
	err = client.Delete(ctx, path)
	m.client = nil // those may have been its own rights
	return unlessGone(err)
}

// podRecreation deletes pods that a controller makes anew. Until the API is back, it cannot be
// known which they are.
type podRecreation struct {
	App string `json:"app"`
}

func (r *podRecreation) describe() Description {
	return Description{Text: "Delete the pods labelled " + r.App + ", so that their controller makes new ones", Restarts: r.App}
}

func (r *podRecreation) undo(ctx context.Context, m *machine) error {
	if err := r.apply(ctx, m); slices.ContainsFunc(m.run.Steps, func(s *step) bool { return s.ConfigMap != nil }) {
		return err
	}
	return nil // the API may be down again as it was, and then they need not be deleted
}

func (r *podRecreation) apply(ctx context.Context, m *machine) error {
	client, err := m.cluster(ctx)
	if err != nil {
		return err
	}
	var pods []corev1.Pod
	label := "k8s-app"
	if r.App == "flannel" {
		label = "app"
	}
	if err := apiserver.List(ctx, client.Client, apiserver.Pods(""), apiserver.Selector{Labels: label + "=" + r.App}, func(pod *corev1.Pod) { pods = append(pods, *pod) }); err != nil {
		return err
	}
	for i, pod := range pods {
		if len(pod.OwnerReferences) > 0 && facts.Essential(&pods[i]) {
			if err := client.Delete(ctx, apiserver.Pods(pod.Namespace).Named(pod.Name)); unlessGone(err) != nil {
				return err
			}
		}
	}
	return nil
}
