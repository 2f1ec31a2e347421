package step

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/finding/fix"
)

// The kinds of object that belong to no namespace.
const (
	ClusterRole        = "ClusterRole"
	ClusterRoleBinding = "ClusterRoleBinding"
)

// ObjectEdit creates an object, or adds items to one of its lists. It takes nothing away.
// Create and Items must be as decoded JSON, since they are compared with the server's answer.
type ObjectEdit struct {
	Kind      string         `json:"kind"`
	Name      string         `json:"name"`
	Namespace string         `json:"namespace,omitempty"`
	Create    map[string]any `json:"create,omitempty"`
	List      string         `json:"list,omitempty"`
	Items     []any          `json:"items,omitempty"`
}

// collection returns the zero value for a kind that no fix handles.
func (e *ObjectEdit) collection() apiserver.Ref {
	return map[string]apiserver.Ref{
		ClusterRole:        apiserver.ClusterRoles(),
		ClusterRoleBinding: apiserver.ClusterRoleBindings(),
		"Role":             apiserver.Roles(e.Namespace),
		"RoleBinding":      apiserver.RoleBindings(e.Namespace),
		"ServiceAccount":   apiserver.ServiceAccounts(e.Namespace),
		"ConfigMap":        apiserver.ConfigMaps(e.Namespace),
		"Service":          apiserver.Services(e.Namespace),
		"Deployment":       apiserver.Deployments(e.Namespace),
		"DaemonSet":        apiserver.DaemonSets(e.Namespace),
	}[e.Kind]
}

// IsNeeded reports whether the edit would change anything now.
func (e *ObjectEdit) IsNeeded(ctx context.Context, t *Target) (bool, error) {
	if err := e.validate(); err != nil {
		return false, fmt.Errorf("%s %s: %w", e.Kind, e.Name, err)
	}
	return e.narrow(ctx, t)
}

func (e *ObjectEdit) describe() fix.Description {
	if e.Namespace != "" { // one of kubeadm's own, which would fill pages
		return fix.Description{Text: "Create " + e.Kind + " " + e.Namespace + "/" + e.Name}
	}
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
		require("kind", e.collection().Resource.Resource != ""),
		require("namespace", (e.Namespace == "") == (e.Kind == ClusterRole || e.Kind == ClusterRoleBinding)),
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
	if e.wasChanged(&current) && !t.Force {
		return fmt.Errorf("%s %s has been changed by someone else", e.Kind, e.Name)
	}
	err = client.Delete(ctx, ref)
	t.Disconnect() // the object may have given this client its permissions
	return ignoreNotFound(err)
}

// wasChanged leaves out what the API server and the controllers add, such as defaults and signatures.
func (e *ObjectEdit) wasChanged(current *unstructured.Unstructured) bool {
	for _, field := range []string{"rules", "subjects", "roleRef", "data"} {
		created, now := e.Create[field], current.Object[field]
		createdList, _ := created.([]any)
		list, _ := now.([]any)
		if len(list) != len(createdList) || !equality.Semantic.DeepDerivative(created, now) {
			return true
		}
	}
	return current.GetGeneration() > 1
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
