package creation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/service"
	"kdoctor/internal/redact"
)

// The reasons that only a workload or a Service can have.
const (
	JobFailed pods.Reason = "job-failed"
	Idle      pods.Reason = "idle"   // it wants no pods
	Unseen    pods.Reason = "unseen" // what would tell could not be read
)

// about starts a diagnosis that is about no pod. JSON must show [], not null.
func about(owner facts.Owner, reason pods.Reason, format string, args ...any) pods.Diagnosis {
	return pods.Diagnosis{Owner: owner, Pods: []string{}, Reason: reason, Summary: fmt.Sprintf(format, args...)}
}

// DiagnoseAll explains the workloads that lack pods, as far as wanted is true of them.
func DiagnoseAll(cluster *facts.Cluster, wanted func(facts.Shortage) bool) []pods.Diagnosis {
	var diagnoses []pods.Diagnosis
	for _, shortage := range cluster.Shortages.Value {
		if wanted(shortage) {
			cause := Explain(cluster, shortage)
			d := about(shortage.Owner, cause.Reason, "%s: %s", Count(shortage), cause.Summary)
			d.Evidence, d.Advice = cause.Evidence, cause.Advice
			diagnoses = append(diagnoses, d)
		}
	}
	return diagnoses
}

// DiagnoseWorkload puts what keeps a workload from its pods before the diagnoses of those that are stuck.
// It returns at least one.
func DiagnoseWorkload(cluster *facts.Cluster, target facts.Target, stuck []pods.Diagnosis) []pods.Diagnosis {
	owner := target.Owner
	diagnoses := slices.Concat(DiagnoseAll(cluster, func(s facts.Shortage) bool { return s.Owner == owner }), stuck)
	switch {
	case len(diagnoses) > 0:
		return diagnoses
	case target.Failure != "":
		d := about(owner, JobFailed, "has failed: %s", target.Failure)
		if target.LastPod != "" {
			d.Advice = "For a pod's error: kdoctor why -n " + redact.Quote(owner.Namespace) + " pod/" +
				redact.Quote(target.LastPod)
		}
		return []pods.Diagnosis{d}
	case target.Wanted == 0:
		return []pods.Diagnosis{about(owner, Idle, "%s", cmp.Or(target.Idle, "wants no pods"))}
	case target.Have < target.Wanted && !cluster.Shortages.OK():
		return []pods.Diagnosis{about(owner, Unseen, "has %d of %d pods, and its events could not be read",
			target.Have, target.Wanted)}
	case target.Ready < target.Wanted:
		d := about(owner, pods.Creating, "has %d of %d pods ready, and none that is stuck or refused",
			target.Ready, target.Wanted)
		d.Advice = "Its pods may be ending, or its controller may be backing off. If this lasts, run `kdoctor check`."
		return []pods.Diagnosis{d}
	}
	return []pods.Diagnosis{about(owner, pods.Running, "has %d of %d pods ready", target.Ready, target.Wanted)}
}

// DiagnoseService explains a Service, and if it selects no pod, the workloads beside it that have none.
func DiagnoseService(cluster *facts.Cluster, owner facts.Owner) []pods.Diagnosis {
	ref := facts.ServiceRef{Namespace: owner.Namespace, Name: owner.Name}
	problem := service.Explain(cluster, ref)
	if problem.Reason == "" {
		return []pods.Diagnosis{workingService(owner, cluster.Backends[ref.Key()])}
	}
	d := about(owner, problem.Reason, "%s", problem.Summary)
	if problem.Stuck == nil { // otherwise the diagnoses of its pods follow
		d.Evidence, d.Advice = problem.Evidence, problem.Advice
	}
	podless := DiagnoseAll(cluster, func(s facts.Shortage) bool {
		return problem.Reason == service.NoPods && s.Owner.Namespace == owner.Namespace && s.Have == 0
	})
	return append([]pods.Diagnosis{d}, podless...)
}

func workingService(owner facts.Owner, read facts.Fact[facts.Backend]) pods.Diagnosis {
	backend := read.Value
	switch {
	case backend.External:
		return about(owner, Idle, "is only a DNS name (ExternalName), and has no pods")
	case !backend.Endpoints.OK():
		d := about(owner, Unseen, "has endpoints that could not be read")
		d.Evidence = []finding.Evidence{{Source: "the API", Detail: cmp.Or(read.Error, backend.Endpoints.Error)}}
		return d
	}
	var accepting []string
	for _, port := range backend.Ports {
		if port.Probe.OK() {
			accepting = append(accepting, strconv.Itoa(port.Port))
		}
	}
	summary := fmt.Sprintf("has ready endpoints (%d)", backend.Ready)
	if len(accepting) > 0 {
		summary += ", and one accepts connections for port " + strings.Join(accepting, ", ")
	}
	return about(owner, pods.Running, "%s", summary)
}
