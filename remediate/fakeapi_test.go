package remediate

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/sys/probe"
)

// fakeAPI stores objects as JSON, by their URL's path. A list is stored under its path and label selector.
type fakeAPI struct {
	mutex   sync.Mutex
	objects map[string]string
	deleted []string
}

// startAPI gives the node an API server.
func (n *fakeNode) startAPI(t *testing.T) *fakeAPI {
	api := &fakeAPI{objects: map[string]string{"/api/v1/nodes": "{}"}}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	candidate := kubeconfig.Kubeconfig{Cluster: clientapi.Cluster{Server: server.URL}}
	client, err := apiserver.Connect(t.Context(), probe.Dialer{}, []kubeconfig.Kubeconfig{candidate})
	must(t, err)
	n.api = client
	return api
}

func (a *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	body, _ := io.ReadAll(r.Body)
	key := r.URL.Path + r.URL.Query().Get("labelSelector")
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodPost {
		var object struct{ Metadata struct{ Name string } }
		_ = json.Unmarshal(body, &object)
		key = path.Join(key, object.Metadata.Name)
	}
	stored, exists := a.objects[key]
	switch {
	case r.Method == http.MethodPost && exists:
		http.Error(w, "", http.StatusConflict)
		return
	case r.Method == http.MethodPost:
		a.objects[key] = string(body)
	case r.Method == http.MethodDelete:
		a.deleted = append(a.deleted, key)
		delete(a.objects, key)
	case !exists:
		http.Error(w, "", http.StatusNotFound)
		return
	case r.Method == http.MethodPatch:
		patched, _ := jsonpatch.MergePatch([]byte(stored), body)
		a.objects[key] = string(patched)
	}
	_, _ = io.WriteString(w, a.objects[key])
}
