package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/logs"
	"kdoctor/internal/sys/task"
)

const (
	// eventKindLength is how much of a message tells a "Liveness probe" from a "Readiness probe".
	eventKindLength = 12

	maxCrashLogs  = 20
	crashLogLines = 30
	crashLogBytes = 32 << 10
)

// events keeps the latest warning of each kind about each stuck pod, and the kubelet's word that it
// stopped a container over a probe.
func (r *reader) events(ctx context.Context, pods []corev1.Pod) facts.Fact[[]facts.Event] {
	stuck := map[string]bool{}
	for i := range pods {
		if pods[i].Spec.NodeName != "" && facts.Stuck(&pods[i]) {
			stuck[string(pods[i].UID)] = true
		}
	}
	if len(stuck) == 0 {
		return facts.Known[[]facts.Event](nil)
	}

	latest := map[string]facts.Event{}
	probeFailed := false
	keep := func(item *corev1.Event) {
		relevant := item.Type == corev1.EventTypeWarning || strings.Contains(item.Message, " probe")
		if !relevant || !stuck[string(item.InvolvedObject.UID)] {
			return
		}
		event := eventOf(item)
		kind := event.Message[:min(eventKindLength, len(event.Message))]
		key := event.UID + event.Reason + item.InvolvedObject.FieldPath + kind
		if !event.Last.Before(latest[key].Last) {
			latest[key] = event
		}
		probeFailed = probeFailed || event.Reason == "Unhealthy"
	}
	err := r.listPodEvents(ctx, "type=Warning", keep)
	if err == nil && probeFailed { // Killing is a Normal event, so it takes a list of its own
		err = r.listPodEvents(ctx, "reason=Killing", keep)
	}
	events := slices.SortedFunc(maps.Values(latest), func(a, b facts.Event) int {
		return cmp.Or(a.Last.Compare(b.Last), strings.Compare(a.UID+a.Message, b.UID+b.Message))
	})
	return apiserver.FactOf(events, err)
}

func (r *reader) listPodEvents(ctx context.Context, field string, each func(*corev1.Event)) error {
	selector := apiserver.Selector{Fields: "involvedObject.kind=Pod," + field}
	if r.scope.Pod != "" {
		selector.Fields += ",involvedObject.name=" + fields.EscapeValue(r.scope.Pod)
	}
	return apiserver.List(ctx, r.client, apiserver.Events(r.scope.Namespace), selector, each)
}

func eventOf(item *corev1.Event) facts.Event {
	about := item.InvolvedObject
	return facts.Event{
		Kind:      about.Kind,
		Namespace: about.Namespace,
		Name:      about.Name,
		UID:       string(about.UID),
		Reason:    redact.Line(item.Reason),
		Message:   redact.Line(item.Message),
		Last:      item.LastTimestamp.UTC(),
	}
}

// crashLogs reads, for each owner, the end of the log of one container that has crashed or, in a system pod, is not ready.
func (r *reader) crashLogs(ctx context.Context, pods []corev1.Pod) map[string]facts.Log {
	found := map[string]facts.Log{}
	if r.client.Access.KubeletCredentials { // they may not read logs
		return found
	}
	// A kubelet that does not answer would use up the time of all that waits for the cluster.
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	hasCrashed := map[facts.Owner]bool{}
	for i := range pods {
		if facts.Crashing(&pods[i]) != nil {
			hasCrashed[facts.OwnerOf(&pods[i])] = true
		}
	}
	asked := map[facts.Owner]bool{}
	var mutex sync.Mutex
	var group task.Group
	for i := range pods {
		pod := &pods[i]
		status := facts.Crashing(pod)
		if !hasCrashed[facts.OwnerOf(pod)] {
			status = unreadySystemContainer(pod)
		}
		if status == nil || asked[facts.OwnerOf(pod)] || len(asked) == maxCrashLogs {
			continue
		}
		asked[facts.OwnerOf(pod)] = true
		group.Go(func() {
			if log, ok := r.crashLog(ctx, pod, status); ok {
				mutex.Lock()
				defer mutex.Unlock()
				found[facts.LogKey(pod, status.Name)] = log
			}
		})
	}
	group.Wait()
	return found
}

func unreadySystemContainer(pod *corev1.Pod) *corev1.ContainerStatus {
	if !facts.SystemPod(pod) || !facts.Stuck(pod) {
		return nil
	}
	return facts.Unready(pod)
}

func (r *reader) crashLog(ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus) (facts.Log, bool) {
	crashed := status == facts.Crashing(pod)
	body, err := r.client.Logs(ctx, apiserver.Pods(pod.Namespace).Named(pod.Name), corev1.PodLogOptions{
		Container:  status.Name,
		Previous:   crashed && status.State.Terminated == nil,
		TailLines:  new(int64(crashLogLines)),
		LimitBytes: new(int64(crashLogBytes)),
	})
	text := redact.Secrets(string(body))
	// The kubelet sends these with status 200 once the container, or its log file, has been removed.
	removed := strings.HasPrefix(text, "unable to retrieve container logs") ||
		strings.HasPrefix(text, "failed to try resolving symlinks")
	if err != nil || removed {
		return facts.Log{}, false
	}
	source := "kubectl logs " + pod.Name
	if crashed {
		return logs.Tail(source, text), true
	}
	return logs.Errors(source, text), true
}

// pullSecrets asks whether the imagePullSecrets of pods that cannot pull exist.
func (r *reader) pullSecrets(ctx context.Context, pods []corev1.Pod) map[string]facts.Outcome {
	found := map[string]facts.Outcome{}
	for i := range pods {
		pod := &pods[i]
		if facts.Pulling(pod) == nil {
			continue
		}
		for _, secret := range pod.Spec.ImagePullSecrets {
			key := pod.Namespace + "/" + secret.Name
			// The API accepts an entry without a name, which would ask for every Secret.
			if _, asked := found[key]; asked || secret.Name == "" {
				continue
			}
			err := r.client.Exists(ctx, apiserver.Secrets(pod.Namespace).Named(secret.Name))
			found[key] = apiserver.OutcomeOf(err)
		}
	}
	return found
}
