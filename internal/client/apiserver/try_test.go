package apiserver

import (
	"encoding/json"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

func status(code int, reason, message string) func(http.ResponseWriter, *http.Request) {
	body, _ := json.Marshal(map[string]any{
		"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message,
	})
	return reply(code, "", string(body))
}

func TestATryIsAlwaysADryRun(t *testing.T) {
	client := serving(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("dryRun") != "All" {
			t.Errorf("%s %s would be stored", r.Method, r.URL)
		}
	})
	created := client.TryCreate(t.Context(), Pods("a"), &corev1.Pod{})
	updated := client.TryUpdate(t.Context(), Nodes().Named("a"), "status")
	if !created.OK() || !updated.OK() {
		t.Errorf("got %v and %v", created, updated)
	}
}

func TestADryRunTellsAdmissionFromAuthorization(t *testing.T) {
	for message, want := range map[string]facts.State{
		`pods is forbidden: User "viewer" cannot create resource "pods"`: facts.Denied,
		`pods "a" is forbidden: exceeded quota: none`:                    facts.Failed,
	} {
		got := serving(t, status(403, "Forbidden", message)).TryCreate(t.Context(), Pods("a"), &corev1.Pod{})
		if got.State != want {
			t.Errorf("%s: got %v", message, got)
		}
	}
}

func TestAKnockThatIsNotAllowedProvesNothing(t *testing.T) {
	const proxyError = "error trying to reach service: "
	for want, answer := range map[facts.Result]func(http.ResponseWriter, *http.Request){
		facts.NotProbed: status(403, "Forbidden", `pods "a" is forbidden: User "viewer" cannot get resource "pods/proxy"`),
		facts.Refused: status(503, "ServiceUnavailable",
			proxyError+"dial tcp 10.244.1.2:80: connect: connection refused"),
		facts.Unreachable: status(503, "ServiceUnavailable",
			proxyError+"dial tcp 10.244.1.2:80: connect: no route to host"),
		facts.Reached: status(503, "ServiceUnavailable",
			proxyError+"http: server gave HTTP response to HTTPS client"),
	} {
		if got := serving(t, answer).Knock(t.Context(), Pods("a").Named("a"), 80); got.Result != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}
