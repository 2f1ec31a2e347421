//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// call sends any request to the control plane, with a client that is not kdoctor's.
func (c *controlPlane) call(ctx context.Context, method, path string, body []byte) error {
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err != nil {
		return err
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return err
	}
	contentType := runtime.ContentTypeJSON
	if method == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	request := client.Verb(method).RequestURI(path).SetHeader("Content-Type", contentType).Body(body)
	if answer, err := request.DoRaw(ctx); err != nil {
		return fmt.Errorf("%s %s: %w: %s", method, path, err, answer)
	}
	return nil
}

func (c *controlPlane) create(path string, value object) {
	c.Helper()
	body, err := json.Marshal(value)
	c.must(err)
	c.send(http.MethodPost, path, string(body))
}

func (c *controlPlane) send(method, path, body string) {
	c.Helper()
	c.must(c.call(c.Context(), method, path, []byte(body)))
}
