package step

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"kdoctor/internal/client/apiserver"
)

// maxPatchAttempts is above client-go's default, since a Node has several busy writers.
const maxPatchAttempts = 20

// apiObject is a pointer to an API type.
type apiObject[T any] interface {
	*T
	runtime.Object
	GetResourceVersion() string
}

// patch reads an object, asks edit for the fields to change, and sends those on condition that
// nobody else has written meanwhile. After a conflict it starts over. No fields mean no request.
func patch[T any, P apiObject[T]](ctx context.Context, t *Target, ref apiserver.Ref, edit func(P) (map[string]any, error)) error {
	client, err := t.writer(ctx)
	if err != nil {
		return err
	}
	backoff := retry.DefaultRetry
	backoff.Steps = maxPatchAttempts
	return retry.RetryOnConflict(backoff, func() error {
		object := P(new(T))
		if err := client.Get(ctx, ref, object); err != nil {
			return err
		}
		fields, err := edit(object)
		if err != nil || len(fields) == 0 {
			return err
		}
		metadata, ok := fields["metadata"].(map[string]any)
		if !ok {
			metadata = map[string]any{}
			fields["metadata"] = metadata
		}
		metadata["resourceVersion"] = object.GetResourceVersion()
		return client.MergePatch(ctx, ref, fields)
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
