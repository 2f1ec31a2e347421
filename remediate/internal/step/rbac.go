package step

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/finding/fix"
)

// The kinds of object that an ObjectEdit handles.
const (
	ClusterRole        = "ClusterRole"
	ClusterRoleBinding = "ClusterRoleBinding"
)

// ObjectEdit creates an RBAC object, or adds items to one of its lists. It takes nothing away.
// Create and Items must be as decoded JSON, since they are compared with the server's answer.
type ObjectEdit struct {
	Kind   string         `json:"kind"`
	Name   string         `json:"name"`
	Create map[string]any `json:"create,omitempty"`
	List   string         `json:"list,omitempty"`
	Items  []any          `json:"items,omitempty"`
}

func (e *ObjectEdit) collection() apiserver.Ref {
	if e.Kind == ClusterRole {
		return apiserver.ClusterRoles()
	}
	return apiserver.ClusterRoleBindings()
}

func (e *ObjectEdit) describe() fix.Description {
	verb := "Create "
	added := e.Create
	if e.Create == nil {
		verb = "Add to "
		added = map[string]any{e.List: e.Items}
	}
	text, _ := yaml.Marshal(added) // it came from JSON
	return fix.Description{Text: verb + e.Kind + " " + e.Name, Diff: diff(e.Kind+"/"+e.Name, "", string(text))}
}

func (e *ObjectEdit) validate() error {
	creates := len(e.Create) > 0
	appends := e.List != "" && len(e.Items) > 0
	return errors.Join(
		require("kind", e.Kind == ClusterRole || e.Kind == ClusterRoleBinding),
		require("name", e.Name != ""),
		require("change", creates != appends),
	)
}

func (e *ObjectEdit) check(*Target) error { return nil }

func (e *ObjectEdit) narrow(ctx context.Context, t *Target) (bool, error) {
	client, err := t.Client(ctx)
	if err != nil {
		return false, err
	}
	var current unstructured.Unstructured
	err = client.Get(ctx, e.collection().Named(e.Name), &current)
	if e.Create != nil && apierrors.IsNotFound(err) {
		return true, nil
	}
	if e.Create != nil || err != nil {
		return false, err
	}
	present, _ := current.Object[e.List].([]any)
	missing := withoutItems(e.Items, present)
	if len(missing) == 0 {
		return false, nil
	}
	e.Items = missing
	return true, nil
}

func (e *ObjectEdit) apply(ctx context.Context, t *Target) error {
	if e.Create == nil {
		return e.setItems(ctx, t, e.Items)
	}
	client, err := t.writer(ctx)
	if err != nil {
		return err
	}
	err = client.Create(ctx, e.collection(), e.Create)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (e *ObjectEdit) undo(ctx context.Context, t *Target) error {
	if e.Create == nil {
		return ignoreNotFound(e.setItems(ctx, t, nil))
	}
	client, err := t.writer(ctx)
	if err != nil {
		return err
	}
	ref := e.collection().Named(e.Name)
	var current unstructured.Unstructured
	if err := client.Get(ctx, ref, &current); err != nil {
		return ignoreNotFound(err)
	}
	for _, field := range []string{"rules", "subjects", "roleRef"} {
		if !reflect.DeepEqual(current.Object[field], e.Create[field]) && !t.Force {
			return fmt.Errorf("%s %s has been changed by someone else", e.Kind, e.Name)
		}
	}
	err = client.Delete(ctx, ref)
	t.Disconnect() // the object may have given this client its permissions
	return ignoreNotFound(err)
}

// setItems takes the edit's own items out of the list, and appends the given ones.
func (e *ObjectEdit) setItems(ctx context.Context, t *Target, appended []any) error {
	return patch(ctx, t, e.collection().Named(e.Name), func(object *unstructured.Unstructured) (map[string]any, error) {
		items, _ := object.Object[e.List].([]any)
		return map[string]any{e.List: append(withoutItems(items, e.Items), appended...)}, nil
	})
}

func withoutItems(items, unwanted []any) []any {
	return slices.DeleteFunc(slices.Clone(items), func(item any) bool {
		return slices.ContainsFunc(unwanted, func(other any) bool { return reflect.DeepEqual(other, item) })
	})
}
