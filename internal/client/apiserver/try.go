package apiserver

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// TryCreate takes a new object through admission as a dry run, of which the server stores nothing.
func (c *Client) TryCreate(ctx context.Context, collection Ref, object runtime.Object) facts.Outcome {
	body, err := json.Marshal(object)
	if err != nil {
		return OutcomeOf(err)
	}
	request := c.request(http.MethodPost, collection).SetHeader("Content-Type", runtime.ContentTypeJSON)
	return dryRun(ctx, request.Body(body))
}

// TryUpdate is TryCreate for an update that changes nothing. The subresource may be empty.
func (c *Client) TryUpdate(ctx context.Context, ref Ref, subresource string) facts.Outcome {
	request := c.request(http.MethodPatch, ref).
		SetHeader("Content-Type", string(types.MergePatchType)).
		Body([]byte("{}"))
	if subresource != "" {
		request = request.SubResource(subresource)
	}
	return dryRun(ctx, request)
}

// dryRun is Failed if admission refuses the request, and Denied only if the user may not make it.
func dryRun(ctx context.Context, request *rest.Request) facts.Outcome {
	_, err := send(ctx, request.Param("dryRun", metav1.DryRunAll).MaxRetries(0), nil)
	outcome := OutcomeOf(err)
	byAuthorizer := strings.Contains(outcome.Error, `is forbidden: User "`)
	if apierrors.IsForbidden(err) && !byAuthorizer {
		outcome.State = facts.Failed
	}
	return outcome
}

// Knock has the API server connect to a port of a pod, which this machine may have no route to.
// It speaks TLS, so a server that does not gets no request at all.
func (c *Client) Knock(ctx context.Context, pod Ref, port int) facts.Probe {
	target := pod.Name + ":" + strconv.Itoa(port)
	request := c.request(http.MethodGet, pod.Named("https:"+target)).SubResource("proxy").Suffix("healthz")
	_, err := send(ctx, request.MaxRetries(0), nil)

	probe := facts.Probe{Target: target, Result: facts.Reached}
	outcome := OutcomeOf(err)
	_, dialError, notConnected := strings.Cut(outcome.Error, "error trying to reach service: dial ")
	switch {
	case outcome.State == facts.TimedOut:
		probe.Result, probe.Detail = facts.Timeout, "timed out"
	case notConnected && strings.Contains(dialError, "connection refused"):
		probe.Result, probe.Detail = facts.Refused, "connection refused"
	case notConnected:
		probe.Result, probe.Detail = facts.Unreachable, redact.Line("dial "+dialError)
	case err != nil && !cameFromPod(err):
		return facts.Probe{}
	}
	return probe
}

// cameFromPod reports whether the API server passed on a pod's answer, rather than refusing to ask it.
func cameFromPod(err error) bool {
	return apierrors.IsUnexpectedServerError(err) || strings.Contains(err.Error(), "error trying to reach service")
}
