package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/logs"
	"kdoctor/internal/sys/task"
)

const unfinished = "fieldSelector=status.phase!=Succeeded,status.phase!=Failed"

// pods reads the pods in scope. When that takes a pass over the whole cluster, the same pass adds
// up what the pods take from their nodes.
func (c *Client) pods(ctx context.Context, scope Scope, workloads func() facts.Fact[[]facts.Workload]) (facts.Fact[[]corev1.Pod], facts.Fact[[]facts.Placed]) {
	kept := map[string]corev1.Pod{}
	var placed *tally
	paths := c.podLists(scope, nil)
	if paths[0] == "/api/v1/pods?"+unfinished {
		placed = newTally()
	}
	var err error
	var mutex sync.Mutex
	var group task.Group
	read := func(path string) {
		failure := List(ctx, c, path, func(page *corev1.PodList) {
			mutex.Lock()
			defer mutex.Unlock()
			for i := range page.Items {
				pod := &page.Items[i]
				if placed.add(pod); worthKeeping(pod, scope) {
					kept[pod.Namespace+"/"+pod.Name] = trimPod(pod)
				}
			}
		})
		mutex.Lock()
		defer mutex.Unlock()
		err = cmp.Or(err, failure)
	}
	for _, path := range paths {
		group.Go(func() { read(path) })
	}
	// Only the network add-on's namespace has to wait for the workloads.
	for _, path := range c.podLists(scope, workloads().Value)[len(paths):] {
		group.Go(func() { read(path) })
	}
	group.Wait()
	pods := make([]corev1.Pod, 0, len(kept))
	for _, key := range slices.Sorted(maps.Keys(kept)) {
		pods = append(pods, kept[key])
	}
	if placed == nil {
		return factOf(pods, err), facts.Fact[[]facts.Placed]{}
	}
	return factOf(pods, err), factOf(placed.groups, err)
}

func (c *Client) podLists(scope Scope, workloads []facts.Workload) []string {
	inNamespace := func(namespace string) string { return "/api/v1/namespaces/" + url.PathEscape(namespace) + "/pods?" }
	onNode := "/api/v1/pods?" + unfinished + ",spec.nodeName=" + url.QueryEscape(scope.Node)
	switch {
	case scope.Pod != "":
		return []string{inNamespace(scope.Namespace) + "fieldSelector=metadata.name=" + url.QueryEscape(scope.Pod)}
	case c.Access.KubeletCredentials:
		return []string{onNode}
	case scope.AllPods && scope.Namespace != "":
		return []string{inNamespace(scope.Namespace) + unfinished}
	case scope.AllPods:
		return []string{"/api/v1/pods?" + unfinished}
	}
	paths := []string{inNamespace("kube-system") + unfinished, "/api/v1/pods?fieldSelector=status.phase=Pending"}
	if scope.Node != "" {
		paths = append(paths, onNode+",metadata.namespace!=kube-system")
	}
	for _, workload := range workloads {
		if path := inNamespace(workload.Namespace) + unfinished; facts.NetworkAddon(workload.Name) != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// worthKeeping leaves out the healthy pods whose number grows with the cluster.
func worthKeeping(pod *corev1.Pod, scope Scope) bool {
	if scope.Pod != "" || facts.Stuck(pod) {
		return true
	}
	return facts.SystemPod(pod) && (pod.Spec.NodeName == scope.Node || facts.OwnerOf(pod).Kind != "DaemonSet")
}

// events keeps the latest warning of each kind about each stuck pod, and the kubelet's word that it
// stopped a container over a probe.
func (c *Client) events(ctx context.Context, scope Scope, pods []corev1.Pod) facts.Fact[[]facts.Event] {
	stuck := map[string]bool{}
	for i := range pods {
		if pods[i].Spec.NodeName != "" && facts.Stuck(&pods[i]) {
			stuck[string(pods[i].UID)] = true
		}
	}
	if len(stuck) == 0 {
		return facts.Known[[]facts.Event](nil)
	}
	path := "/api/v1/events"
	if scope.Namespace != "" {
		path = "/api/v1/namespaces/" + url.PathEscape(scope.Namespace) + "/events"
	}
	if path += "?fieldSelector=involvedObject.kind=Pod"; scope.Pod != "" {
		path += ",involvedObject.name=" + url.QueryEscape(scope.Pod)
	}
	latest := map[string]facts.Event{}
	keep := func(page *corev1.EventList) {
		for _, item := range page.Items {
			about := item.InvolvedObject
			event := facts.Event{
				Kind: about.Kind, Namespace: about.Namespace, Name: about.Name, UID: string(about.UID),
				Reason: redact.Line(item.Reason), Message: redact.Line(item.Message), Last: item.LastTimestamp.UTC(),
			}
			key := event.UID + event.Reason + about.FieldPath + event.Message[:min(12, len(event.Message))]
			telling := item.Type == corev1.EventTypeWarning || strings.Contains(event.Message, " probe")
			if stuck[event.UID] && telling && !event.Last.Before(latest[key].Last) {
				latest[key] = event
			}
		}
	}
	err := List(ctx, c, path+",type=Warning", keep)
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(latest)), func(e facts.Event) bool { return e.Reason == "Unhealthy" }) {
		err = List(ctx, c, path+",reason=Killing", keep)
	}
	events := slices.SortedFunc(maps.Values(latest), func(a, b facts.Event) int {
		return cmp.Or(a.Last.Compare(b.Last), strings.Compare(a.UID+a.Message, b.UID+b.Message))
	})
	return factOf(events, err)
}

// crashLogs reads the last words of one crashed container for each owner.
func (c *Client) crashLogs(ctx context.Context, pods []corev1.Pod) map[string]facts.Log {
	const mostLogs = 20
	found, asked := map[string]facts.Log{}, map[facts.Owner]bool{}
	var mutex sync.Mutex
	var group task.Group
	for i := range pods {
		pod, status := &pods[i], facts.Crashing(&pods[i])
		if status == nil || asked[facts.OwnerOf(pod)] || len(asked) == mostLogs || c.Access.KubeletCredentials {
			continue
		}
		asked[facts.OwnerOf(pod)] = true
		group.Go(func() {
			path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name + "/log?tailLines=30&limitBytes=32768&container=" + status.Name
			if status.State.Terminated == nil {
				path += "&previous=true"
			}
			body, err := c.Do(ctx, Request{Path: path})
			if text := redact.Secrets(string(body)); err == nil && !strings.HasPrefix(text, "unable to retrieve container logs") {
				mutex.Lock()
				defer mutex.Unlock()
				found[facts.LogKey(pod, status.Name)] = logs.Tail("kubectl logs "+pod.Name, text)
			}
		})
	}
	group.Wait()
	return found
}

// pullSecrets asks only whether each Secret exists: its data is not requested.
func (c *Client) pullSecrets(ctx context.Context, pods []corev1.Pod) map[string]facts.Outcome {
	found := map[string]facts.Outcome{}
	for i := range pods {
		for _, secret := range pods[i].Spec.ImagePullSecrets {
			key := pods[i].Namespace + "/" + secret.Name
			if _, asked := found[key]; asked || facts.Pulling(&pods[i]) == nil {
				continue
			}
			_, err := c.Do(ctx, Request{
				Method: http.MethodGet, Path: "/api/v1/namespaces/" + pods[i].Namespace + "/secrets/" + url.PathEscape(secret.Name),
				Accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
			})
			found[key] = OutcomeOf(err)
		}
	}
	return found
}
