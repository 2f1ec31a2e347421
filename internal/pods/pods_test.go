package pods

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

// clusterOf has two nodes with one CPU each, and three pods of one owner. In their YAML, # is the
// pod's number and % its parity.
func clusterOf(t *testing.T, labels, spec, status string) *facts.Cluster {
	text := `{
  nodes: {value: [
    {metadata: {name: n0, labels: {z: a}}, status: &s {allocatable: {pods: 9, cpu: 1}}},
    {metadata: {name: n1, labels: {z: a}}, status: *s}]},
  scheduling: {placed: {value: [
    {namespace: ns, nodes: {n0: 1}, antiAffinity: [{topologyKey: z, labelSelector: {matchLabels: {role: r0}}}]}]}},
  pods: {value: [`
	for i := range 3 {
		pod := "{metadata: {name: web-#, namespace: ns, labels: {" + labels + "}, " +
			"ownerReferences: [{controller: true, kind: Set, name: web}]}, " +
			"spec: {" + spec + "}, status: {" + status + "}},"
		text += strings.NewReplacer("#", fmt.Sprint(i), "%", fmt.Sprint(i%2)).Replace(pod)
	}
	var cluster facts.Cluster
	if err := yaml.UnmarshalStrict([]byte(text+"]}}"), &cluster); err != nil {
		t.Fatal(err)
	}
	storage := &cluster.Scheduling
	for _, outcome := range []*facts.Outcome{
		&cluster.Nodes.Outcome, &storage.Placed.Outcome,
		&storage.Claims.Outcome, &storage.Volumes.Outcome, &storage.StorageClasses.Outcome,
	} {
		outcome.State = facts.OK
	}
	return &cluster
}

const large = "containers: [{name: c, resources: {requests: {cpu: 2}}}],"

func TestGrouping(t *testing.T) {
	const pinned = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n%]}]}]}}}"
	const claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: data-web-#}}]"
	pulling := func(image string) string {
		return "containerStatuses: [{name: c, image: " + image + ", state: {waiting: {reason: ErrImagePull, message: not found}}}]"
	}
	for name, test := range map[string]struct{ labels, spec, status, want string }{
		"alike":              {spec: large, want: "[web-0 web-1 web-2][]"},
		"a claim each":       {spec: claim, want: "[web-0 web-1 web-2][]web-0"},
		"a node each":        {spec: large + pinned, want: "[web-0 web-1 web-2][]web-0"},
		"labels that matter": {labels: "role: r%", want: "[web-0 web-2][][web-1][]"},
		"other selectors":    {spec: "nodeSelector: {z: z%}", want: "[web-0 web-2][][web-1][]"},
		"one image":          {spec: "nodeName: n%", status: pulling("i"), want: "[web-0 web-1 web-2][n0 n1]"},
		"two images":         {spec: "nodeName: n0", status: pulling("i%"), want: "[web-0 web-2][n0][web-1][n0]"},
	} {
		got := ""
		for _, c := range DiagnoseAll(clusterOf(t, test.labels, test.spec, test.status)) {
			got += fmt.Sprintf("%v%v%s", c.Pods, c.Nodes, c.Example)
		}
		if got != test.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAPreemptingPodOnlyHasToWait(t *testing.T) {
	c := DiagnoseAll(clusterOf(t, "", large, "nominatedNodeName: n1"))[0]
	if !strings.Contains(c.Advice, "n1") || len(c.Scheduling.Changes) > 0 {
		t.Errorf("got %s: %v", c.Summary, c.Scheduling.Changes)
	}
}

func TestAKubeletsViewIsNotTheCluster(t *testing.T) {
	cluster := clusterOf(t, "", large, "")
	cluster.Access.Value.KubeletCredentials = true
	if !strings.Contains(DiagnoseAll(cluster)[0].Summary, "could not see") {
		t.Error(DiagnoseAll(cluster)[0].Summary)
	}
}

func TestAStoppedContainerIsNotSaidToCrash(t *testing.T) {
	started := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	liveness := facts.Event{Reason: "Unhealthy", Message: "Liveness probe failed: connection refused", Last: started}
	readiness := facts.Event{Reason: "Unhealthy", Message: "Readiness probe failed: connection refused", Last: started.Add(time.Second)}
	stopped := facts.Event{Reason: "Killing", Message: "Container c failed liveness probe, will be restarted"}
	sidecar := facts.Event{Reason: "Killing", Message: "Container side failed liveness probe, will be restarted"}
	old := liveness
	old.Last = started.Add(-time.Hour)
	for _, test := range []struct {
		code   int
		events []facts.Event
		want   string
	}{
		{137, nil, "it is killed"},
		{137, []facts.Event{stopped, old, readiness}, "it is killed"},
		{137, []facts.Event{sidecar, liveness}, "it is killed"},
		{137, []facts.Event{stopped, liveness, readiness}, "liveness probe fails"},
		{0, []facts.Event{stopped, liveness}, "liveness probe fails"},
		{137, []facts.Event{{Reason: "Killing", Message: "Init container c failed liveness probe"}, liveness}, "liveness probe fails"},
		{0, nil, "exits with code 0"},
		{1, []facts.Event{stopped, liveness}, "(CrashLoopBackOff): it exits with code 1"},
	} {
		cluster := clusterOf(t, "", "nodeName: n0", fmt.Sprintf(
			"containerStatuses: [{name: c, restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, "+
				"lastState: {terminated: {exitCode: %d, startedAt: %q}}}]",
			test.code, started.Format(time.RFC3339)))
		cluster.Events = facts.Known(test.events)
		if got := DiagnoseAll(cluster)[0].Summary; !strings.Contains(got, test.want) {
			t.Errorf("exit code %d with %v: %s", test.code, test.events, got)
		}
	}
}

func TestAResourceThatDRAServesIsLeftToTheScheduler(t *testing.T) {
	const status = `conditions: [{type: PodScheduled, status: "False", message: "0/2 nodes are available: 2 cannot allocate all claims."}]`
	c := DiagnoseAll(clusterOf(t, "", "containers: [{name: c, resources: {requests: {example.com/gpu: 1}}}]", status))[0]
	if !strings.Contains(c.Advice, "resourceslices") || len(c.Scheduling.Changes) > 0 {
		t.Errorf("got %s: %v", c.Summary, c.Scheduling.Changes)
	}
}

func TestTheImageOfAVolumeIsNamed(t *testing.T) {
	for pulled, want := range map[string]string{"r.test/data:1": "r.test/data:1", "docker.io/library/app:latest": "app"} {
		status := `containerStatuses: [{name: c, image: app, state: {waiting: {reason: ErrImagePull, ` +
			`message: 'failed to pull and unpack image "` + pulled + `": not found'}}}]`
		if got := DiagnoseAll(clusterOf(t, "", "nodeName: n0", status))[0].Summary; !strings.Contains(got, "cannot pull "+want+":") {
			t.Error(got)
		}
	}
}
