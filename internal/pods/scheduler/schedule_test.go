package scheduler

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

// scene is a pod and a cluster in YAML, and what must and must not be said about them.
type scene struct {
	meta, spec, status    string // of the pod
	nodes, placed, leases string
	noNamespaces          bool
	want, not             []string
}

type says = []string

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func node(name, labels, spec, room string) string {
	return fmt.Sprintf("{metadata: {name: %s, labels: {%s}}, spec: {%s}, status: {allocatable: {pods: 9, %s}}},", name, labels, spec, room)
}

func requests(list string) string {
	return "containers: [{name: c, resources: {requests: {" + list + "}}}],"
}

func (s scene) explain(t *testing.T) Verdict {
	cluster := facts.Cluster{
		ServerTime: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC),
		Nodes:      facts.Known(parse[[]corev1.Node](t, "["+cmp.Or(s.nodes, node("a", "", "", ""))+"]")),
		Leases:     facts.Known(parse[[]facts.Lease](t, "["+s.leases+"]")),
	}
	cluster.Scheduling.Placed = facts.Known(parse[[]facts.Placed](t, "["+s.placed+"]"))
	cluster.Scheduling.Namespaces = facts.Known(map[string]map[string]string{})
	if s.noNamespaces {
		cluster.Scheduling.Namespaces.Outcome = facts.Outcome{State: facts.Denied, Error: "forbidden"}
	}
	const unschedulable = `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, ` +
		`lastTransitionTime: "2030-01-01T11:00:00Z"}]`
	status := cmp.Or(s.status, unschedulable)
	pod := parse[corev1.Pod](t, "{metadata: {name: p, namespace: ns, "+s.meta+"}, spec: {"+s.spec+"}, status: {"+status+"}}")
	return NewModel(&cluster).Explain(&pod)
}

func render(verdict Verdict) string {
	text := fmt.Sprintf("fits %v\nunseen %v\n", verdict.Fits, verdict.Unknown)
	for _, group := range append(verdict.Groups, Group{Blockers: verdict.Everywhere}) {
		for _, blocker := range group.Blockers {
			text += fmt.Sprintln(group.Nodes, blocker.Detail)
		}
	}
	for i, change := range verdict.Changes {
		text += fmt.Sprintf("%d. %s\n$ %s\npartly %s\n", i+1, change.Title, strings.Join(change.Commands, "\n$ "), change.Partial)
	}
	return text
}

func play(t *testing.T, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			text := render(s.explain(t))
			for _, want := range s.want {
				if !strings.Contains(text, want) {
					t.Errorf("lacks %q:\n%s", want, text)
				}
			}
			for _, not := range s.not {
				if strings.Contains(text, not) {
					t.Errorf("has %q:\n%s", not, text)
				}
			}
		})
	}
}

func TestNearMisses(t *testing.T) {
	selects := func(selector, labels string, want says, not ...string) scene {
		return scene{spec: "nodeSelector: {" + selector + "}", nodes: node("a", labels, "", ""), want: want, not: not}
	}
	tolerates := func(toleration, want string) scene {
		return scene{
			spec:  "tolerations: [{" + toleration + "}]",
			nodes: node("a", "", "taints: [{key: "+facts.ControlPlaneTaint+", value: x, effect: NoSchedule}]", ""),
			want:  says{want},
		}
	}
	const label = "kubectl label"
	play(t, map[string]scene{
		"value":     selects("disk: SSD", "disk: ssd", says{"differs only in case", "other pods may rely on its disk=ssd"}),
		"key":       selects("Disk: ssd", "disk: ssd", says{"whose key differs only in case"}),
		"host name": selects("kubernetes.io/hostname: A", "kubernetes.io/hostname: a", says{"differs only in case"}, label),
		"windows":   selects("kubernetes.io/os: windows", "kubernetes.io/os: linux", says{"the node runs linux"}, label),
		"beta": selects("beta.kubernetes.io/os: linux", "kubernetes.io/os: linux",
			says{"deprecated", "--overwrite beta.kubernetes.io/os=linux"}),
		"beta, other zone": selects("failure-domain.beta.kubernetes.io/zone: b", "topology.kubernetes.io/zone: a",
			says{"deprecated"}, label),
		"master":           selects(facts.MasterTaint+": ''", facts.ControlPlaneTaint+": ''", says{"deprecated", label}),
		"master on worker": selects(facts.MasterTaint+": ''", "", says{"no such label"}, label),
		"other zone":       selects("topology.kubernetes.io/zone: b", "topology.kubernetes.io/zone: a", nil, label),
		"no zone":          selects("topology.kubernetes.io/zone: b", "", says{label}),
		"instance type":    selects("node.kubernetes.io/instance-type: big", "node.kubernetes.io/instance-type: small", nil, label),
		"tolerated value":  tolerates("key: "+facts.ControlPlaneTaint+", value: z", `is for the value "z"`),
		"tolerated effect": tolerates("key: "+facts.ControlPlaneTaint+", operator: Exists, effect: NoExecute",
			"is for the effect NoExecute"),
		"tolerated master": tolerates("key: "+facts.MasterTaint+", operator: Exists", "only the deprecated master taint"),
	})
}

func TestBlockers(t *testing.T) {
	affinity := func(kind, terms string) string {
		return "affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: " + terms + "}},"
	}
	term := func(app, more string) string {
		return "{topologyKey: z, labelSelector: {matchLabels: {app: " + app + "}}, " + more + "},"
	}
	zones, db := node("a", "z: a", "", "")+node("b", "z: b", "", ""), "{namespace: other, labels: {app: db}, nodes: {a: 1}},"
	play(t, map[string]scene{
		"busy GPUs are not absent ones": {
			spec:   requests("x.io/gpu: 1"),
			nodes:  node("a", "", "", "") + node("b", "", "", "x.io/gpu: 1"),
			placed: "{requests: {x.io/gpu: 1}, nodes: {b: 1}}",
			want: says{
				"[a] Insufficient x.io/gpu: requests 1; the node offers none",
				"[b] Insufficient x.io/gpu: requests 1; at most 0 of 1",
				"make room on b",
			},
		},
		"a daemon's pod has one node": {
			spec: requests("cpu: 2") + affinity("nodeAffinity",
				"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [b]}]}]}"),
			nodes: node("a", "", "", "cpu: 4") + node("b", "", "", "cpu: 1"),
			want:  says{"request 1 less cpu"},
			not:   says{"affinity"},
		},
		"each anti-affinity term is named": {
			spec:   affinity("podAntiAffinity", "["+term("db", "namespaceSelector: {}")+term("web", "")+"]"),
			nodes:  zones,
			placed: db + "{namespace: ns, labels: {app: web}, nodes: {b: 1}}",
			want:   says{"[a] pod anti-affinity: a pod {app=db}", "[b] pod anti-affinity: a pod {app=web}"},
		},
		"another pod's anti-affinity": {
			meta:   "labels: {app: web}",
			nodes:  zones,
			placed: "{namespace: ns, antiAffinity: [" + term("web", "") + "], nodes: {a: 1}}",
			want:   says{"fits [b]", "[a] another pod's"},
		},
		"forbidden namespaces are not unlabeled": {
			spec:         affinity("podAffinity", "["+term("db", "namespaceSelector: {matchLabels: {team: x}}")+"]"),
			nodes:        zones,
			placed:       db,
			noNamespaces: true,
			want:         says{"unseen [namespaces: forbidden]"},
			not:          says{"there is none"},
		},
		"forbidden namespaces still have names": {
			spec: affinity("podAffinity",
				"["+term("db", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}")+"]"),
			nodes:        zones,
			placed:       db,
			noNamespaces: true,
			want:         says{"fits [a]", "unseen []"},
		},
		"minDomains": {
			meta:   "labels: {app: db}",
			spec:   "topologySpreadConstraints: [" + term("db", "maxSkew: 1, minDomains: 3, whenUnsatisfiable: DoNotSchedule") + "]",
			nodes:  zones,
			placed: "{namespace: ns, labels: {app: db}, nodes: {a: 1, b: 1}}",
			want:   says{"only 2 of minDomains 3"},
		},
	})
}

func TestSchedulers(t *testing.T) {
	lease := func(name, renewed string) string {
		return "{name: " + name + ", holder: h, seconds: 15, renewed: '2030-01-01T" + renewed + ":00Z'},"
	}
	const ungated = `conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`
	running := lease("kube-scheduler", "12:00") + lease("my-kube-scheduler", "12:00") + lease("descheduler", "12:00")
	play(t, map[string]scene{
		"dead":               {leases: lease("kube-scheduler", "11:30"), want: says{"no scheduler is running"}},
		"no longer electing": {leases: lease("kube-scheduler", "10:00"), not: says{"scheduler"}},
		"second one dead": {
			spec:   "schedulerName: mine",
			leases: running + lease("mine", "11:30"),
			want:   says{"the mine lease has expired"},
		},
		"unserved": {
			spec:   "schedulerName: typo",
			status: "phase: Pending",
			leases: running,
			want:   says{"lease: default-scheduler, my-kube-scheduler\n"},
		},
		"unserved, ungated": {spec: "schedulerName: typo", status: ungated, leases: running, want: says{`schedulerName "typo"`}},
		"served by profile": {spec: "schedulerName: profile", leases: running, not: says{"scheduler"}},
	})
}

func TestALabelThatDiffersOnEveryNodeMakesFewGroups(t *testing.T) {
	s := scene{spec: "nodeSelector: {rack: none}"}
	for i := range 50 {
		s.nodes += node(fmt.Sprint("n", i), fmt.Sprint("rack: r", i), "", "")
	}
	if groups := s.explain(t).Groups; len(groups) > 5 {
		t.Errorf("got %d groups", len(groups))
	}
}

func TestDecisiveDropsSupersets(t *testing.T) {
	var verdict Verdict
	for _, keys := range []string{"b", "c a", "a b", "a d c", "c d"} {
		group := Group{Nodes: []string{keys}}
		for key := range strings.FieldsSeq(keys) {
			group.Blockers = append(group.Blockers, Blocker{Kind: Taint, Key: key})
		}
		verdict.Groups = append(verdict.Groups, group)
	}
	got := ""
	for _, group := range verdict.Decisive() {
		got += group.Nodes[0] + ";"
	}
	if got != "b;c a;c d;" {
		t.Errorf("got %s", got)
	}
}
