package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/sys/probe"
)

// cluster is an API server that keeps Jobs. A nil handler answers as a healthy cluster does.
type cluster struct {
	created, list, log, events http.HandlerFunc
	jobs                       sync.Map
}

func reply(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func failWith(code int, message string) http.HandlerFunc {
	return reply(code, fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"message":%q}`, code, message))
}

func podWith(status string) http.HandlerFunc {
	return reply(http.StatusOK, `{"items":[{"metadata":{"name":"p"},"status":`+status+`}]}`)
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var chosen http.HandlerFunc
	usual := reply(http.StatusOK, "{}")
	switch {
	case r.Method == http.MethodPost:
		var job batchv1.Job
		_ = json.NewDecoder(r.Body).Decode(&job)
		job.Name = cmp.Or(job.Name, job.GenerateName+"x")
		c.jobs.Store(job.Name, true)
		body, _ := json.Marshal(job)
		chosen, usual = c.created, reply(http.StatusCreated, string(body))
	case r.Method == http.MethodDelete && r.URL.Query().Get("propagationPolicy") == "Background":
		c.jobs.Delete(path.Base(r.URL.Path))
	case r.URL.Path == "/api/v1/namespaces/"+Namespace+"/events":
		chosen = c.events
	case r.URL.Path == "/api/v1/namespaces/"+Namespace+"/pods":
		chosen, usual = c.list, podWith(`{"phase":"Succeeded"}`)
	case r.URL.Path == "/api/v1/namespaces/"+Namespace+"/pods"+"/p/log":
		chosen, usual = c.log, reply(http.StatusOK, aSnapshot+"\n")
	}
	if chosen == nil {
		chosen = usual
	}
	chosen(w, r)
}

// examine fails the test if a Job is left.
func (c *cluster) examine(ctx context.Context, t *testing.T) error {
	t.Helper()
	server := httptest.NewServer(c)
	defer server.Close()
	var k kubeconfig.Kubeconfig
	k.Cluster.Server = server.URL
	client, err := apiserver.Connect(t.Context(), probe.Dialer{}, []kubeconfig.Kubeconfig{k})
	if err != nil {
		t.Fatal(err)
	}
	_, err = Jobs{Client: client, Image: "image"}.Snapshot(ctx, Target{Name: "far"})
	for name := range c.jobs.Range {
		t.Errorf("the Job %s is left behind", name)
	}
	return err
}

func TestAJobIsRemovedHoweverItEnds(t *testing.T) {
	for want, c := range map[string]*cluster{
		"<nil>":                 {log: reply(http.StatusOK, aSnapshot+"\na late line on stderr\n")},
		"in the time allotted":  {created: reply(http.StatusGatewayTimeout, "")},
		"cannot pull the image": {list: podWith(`{"containerStatuses":[{"state":{"waiting":{"reason":"ErrImagePull"}}}]}`)},
		"pods is forbidden":     {list: failWith(http.StatusForbidden, "pods is forbidden")},
		"violates PodSecurity": {
			list:   reply(http.StatusOK, "{}"),
			events: reply(http.StatusOK, `{"items":[{"message":"is forbidden: violates PodSecurity"}]}`),
		},
		"no route":          {log: failWith(http.StatusInternalServerError, "no route")},
		"failed: no chroot": {list: podWith(`{"phase":"Failed"}`), log: reply(http.StatusOK, "no chroot\n")},
		"Pod was rejected":  {list: podWith(`{"phase":"Failed","message":"Pod was rejected"}`), log: reply(http.StatusBadRequest, "")},
	} {
		t.Run(want, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			if err := c.examine(ctx, t); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAJobIsRemovedAfterAnInterrupt(t *testing.T) {
	for _, step := range []string{"create", "wait", "log"} {
		t.Run(step, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			hang := func(_ http.ResponseWriter, r *http.Request) {
				interrupt()
				select {
				case <-r.Context().Done():
				case <-time.After(20 * time.Second):
					t.Error("the request outlasts the interrupt")
				}
			}
			late := func(w http.ResponseWriter, r *http.Request) {
				interrupt()
				reply(http.StatusCreated, "{}")(w, r)
			}
			c := map[string]*cluster{"create": {created: late}, "wait": {list: hang}, "log": {log: hang}}[step]
			if c.examine(ctx, t) == nil {
				t.Error("no error")
			}
		})
	}
}
