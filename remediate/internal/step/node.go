package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/finding/fix"
)

// NodeEdit changes a Node's taints, cordon, labels or annotations, and nothing else of it.
type NodeEdit struct {
	Name     string            `json:"name"`
	UID      string            `json:"uid"`
	Remove   []corev1.Taint    `json:"remove,omitempty"`
	Add      []corev1.Taint    `json:"add,omitempty"`
	Uncordon bool              `json:"uncordon,omitempty"`
	Unlabel  map[string]string `json:"unlabel,omitempty"` // with the values that undo restores
	Label    map[string]string `json:"label,omitempty"`
	Annotate map[string]string `json:"annotate,omitempty"`
}

func (e *NodeEdit) describe() fix.Description {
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
	for _, key := range slices.Sorted(maps.Keys(e.Label)) {
		parts = append(parts, "add the label "+key)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Annotate)) {
		parts = append(parts, "add the annotation "+key)
	}
	return fix.Description{Text: "Node " + e.Name + ": " + strings.Join(parts, ", ")}
}

func (e *NodeEdit) validate() error {
	return errors.Join(require("node", e.Name != ""), require("change", !e.Empty()))
}

// Empty reports whether the edit changes nothing.
func (e *NodeEdit) Empty() bool {
	return len(e.Remove) == 0 && len(e.Add) == 0 && !e.Uncordon && len(e.Unlabel)+len(e.Label)+len(e.Annotate) == 0
}

func (e *NodeEdit) check(*Target) error { return nil }

func (e *NodeEdit) narrow(ctx context.Context, t *Target) (bool, error) {
	client, err := t.Client(ctx)
	if err != nil {
		return false, err
	}
	var node corev1.Node
	if err := client.Get(ctx, apiserver.Nodes().Named(e.Name), &node); err != nil {
		return false, err
	}
	left := e.WithoutWhatIsSet(&node)
	if left.Empty() {
		return false, nil
	}
	*e = *left
	return true, nil
}

// WithoutWhatIsSet returns the part of the edit that would change a Node.
func (e *NodeEdit) WithoutWhatIsSet(node *corev1.Node) *NodeEdit {
	left := *e
	alreadyGone := withoutTaints(e.Remove, node.Spec.Taints)
	left.Remove = withoutTaints(e.Remove, alreadyGone)
	left.Add = withoutTaints(e.Add, node.Spec.Taints)
	left.Uncordon = e.Uncordon && node.Spec.Unschedulable
	left.Unlabel = maps.Clone(e.Unlabel)
	maps.DeleteFunc(left.Unlabel, func(key, _ string) bool { return !metav1.HasLabel(node.ObjectMeta, key) })
	left.Label = maps.Clone(e.Label)
	maps.DeleteFunc(left.Label, func(key, _ string) bool { return metav1.HasLabel(node.ObjectMeta, key) })
	left.Annotate = maps.Clone(e.Annotate)
	maps.DeleteFunc(left.Annotate, func(key, _ string) bool { return metav1.HasAnnotation(node.ObjectMeta, key) })
	return &left
}

func (e *NodeEdit) apply(ctx context.Context, t *Target) error { return e.send(ctx, t, false) }

func (e *NodeEdit) undo(ctx context.Context, t *Target) error {
	return ignoreNotFound(e.send(ctx, t, true))
}

func (e *NodeEdit) send(ctx context.Context, t *Target, revert bool) error {
	return patch(ctx, t, apiserver.Nodes().Named(e.Name), func(node *corev1.Node) (map[string]any, error) {
		if string(node.UID) != e.UID && !t.Force {
			return nil, fmt.Errorf("the Node %s is not the one that the plan was made for", e.Name)
		}
		return e.fields(node, revert), nil
	})
}

// fields returns the merge patch. That replaces a list whole, so it has all the taints that stay.
func (e *NodeEdit) fields(node *corev1.Node, revert bool) map[string]any {
	remove, add := e.Remove, e.Add
	if revert {
		remove, add = add, remove
	}
	kept := withoutTaints(node.Spec.Taints, remove)
	spec := map[string]any{"taints": append(kept, withoutTaints(add, kept)...)}
	if e.Uncordon {
		spec["unschedulable"] = revert
	}
	labels := setOrDelete(e.Label, revert)
	maps.Copy(labels, setOrDelete(e.Unlabel, !revert))
	metadata := map[string]any{"labels": labels}
	if len(e.Annotate) > 0 {
		metadata["annotations"] = setOrDelete(e.Annotate, revert)
	}
	return map[string]any{"spec": spec, "metadata": metadata}
}

func setOrDelete(entries map[string]string, deletes bool) map[string]any {
	patch := map[string]any{}
	for key, value := range entries {
		patch[key] = value
		if deletes {
			patch[key] = nil // null deletes the key
		}
	}
	return patch
}

// withoutTaints compares by key and effect, as the API server does.
func withoutTaints(taints, unwanted []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(unwanted, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
	})
}
