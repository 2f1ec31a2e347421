package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Writer is a Client that may also change the cluster.
type Writer struct {
	*Client
}

// NewWriter may be called only by a step of a fix and by --via kubernetes. The linter holds that.
func NewWriter(client *Client) *Writer { return &Writer{Client: client} }

// Create adds an object to a collection. The object may be anything that encodes as JSON.
func (w *Writer) Create(ctx context.Context, collection Ref, object any) error {
	return w.sendJSON(ctx, http.MethodPost, collection, runtime.ContentTypeJSON, object)
}

// MergePatch changes the given fields of an object.
func (w *Writer) MergePatch(ctx context.Context, ref Ref, fields map[string]any) error {
	return w.sendJSON(ctx, http.MethodPatch, ref, string(types.MergePatchType), fields)
}

// Delete removes an object and, as kubectl does, what it owns.
func (w *Writer) Delete(ctx context.Context, ref Ref) error {
	if ref.Name == "" { // the server would delete the whole collection
		return fmt.Errorf("cannot delete one of %s without its name", ref.Resource.Resource)
	}
	request := w.request(http.MethodDelete, ref).Param("propagationPolicy", string(metav1.DeletePropagationBackground))
	_, err := send(ctx, request, nil)
	return err
}

func (w *Writer) sendJSON(ctx context.Context, verb string, ref Ref, contentType string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = send(ctx, w.request(verb, ref).SetHeader("Content-Type", contentType).Body(body), nil)
	return err
}
