// Package creation explains why a controller gets no pod created, for both check and why.
package creation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/service"
	"kdoctor/internal/redact"
)

// The reasons for which admission names no object. The others are the kinds of facts.Gate.
const (
	NotCreated pods.Reason = "not-created" // nothing was seen to refuse the pods
	Refused    pods.Reason = "refused"
	Retrying   pods.Reason = "retry-pending"
)

// Cause is what keeps one workload from its pods.
type Cause struct {
	Reason   pods.Reason
	Subject  string // the object that refuses them, or else the workload
	Summary  string // a clause
	Evidence []finding.Evidence
	Advice   string
}

// Explain names the object that refuses a workload's pods, and what would help.
func Explain(cluster *facts.Cluster, shortage facts.Shortage) Cause {
	owner, gate := shortage.Owner, shortage.Gate
	c := Cause{Reason: pods.Reason(gate.Kind), Subject: Name(gate.Object)}
	if shortage.Error != "" {
		c = c.with(owner.String(), withoutPreamble(shortage.Error))
	}
	ofWorkload := c
	ofWorkload.Subject = owner.String()
	switch {
	case shortage.Error == "":
		return ofWorkload.because(NotCreated, "its controller has not created them, and reports no error").
			advise("The controller-manager may not be working: run `kdoctor check` on a control plane node.")
	case isPast(shortage):
		return ofWorkload.because(Retrying, "they would be admitted now, but its controller has not tried again").
			advise("It waits up to 17 minutes. To end the wait: kubectl -n %s annotate --overwrite %s %s retry=now",
				redact.Quote(owner.Namespace), strings.ToLower(owner.Kind), redact.Quote(owner.Name))
	case gate.Kind == "":
		return ofWorkload.because(Refused, "the API server refuses them").
			advise("Correct what the error names: %s", kubectl("edit", owner))
	}
	for _, detail := range gate.Details {
		c = c.with(c.Subject, detail)
	}
	return c.ofGate(cluster, shortage)
}

// isPast reports whether what refused the pods no longer does.
func isPast(shortage facts.Shortage) bool {
	gate := shortage.Gate
	switch {
	case shortage.DryRun == facts.OK:
		// A policy may refuse the controller what it allows kdoctor's user.
		mayMindUser := gate.Kind == facts.PolicyGate || gate.Kind == facts.WebhookDenialGate
		return !mayMindUser || !gate.Read.OK()
	case shortage.DryRun == facts.Failed:
		return false
	case gate.Kind == facts.MissingObjectGate:
		return gate.Read.OK()
	}
	return gate.Read.State == facts.Absent
}

func (c Cause) ofGate(cluster *facts.Cluster, shortage facts.Shortage) Cause {
	object := shortage.Gate.Object
	switch shortage.Gate.Kind {
	case facts.QuotaGate:
		return c.ofQuota(shortage)
	case facts.LimitRangeGate:
		return c.because(c.Reason, "their resources are outside the bounds of %s", c.Subject).
			advise("Change the pods' requests and limits, or the bounds: %s", kubectl("edit", object))
	case facts.PodSecurityGate:
		return c.ofPodSecurity(shortage)
	case facts.MissingObjectGate:
		return c.ofMissingObject(object)
	case facts.WebhookFailureGate:
		return c.ofWebhookFailure(cluster, shortage)
	default:
		c = c.because(c.Reason, "%s denies them", c.Subject)
		if !shortage.Gate.Read.OK() {
			return c.advise("Change the pod template as the error asks, or have the workload exempted.")
		}
		return c.advise("Change the pod template as the error asks, or exempt the workload: %s",
			kubectl("edit", object))
	}
}

func (c Cause) ofQuota(shortage facts.Shortage) Cause {
	quota := shortage.Gate.Object
	switch {
	case strings.Contains(shortage.Error, "must specify"):
		return c.because(c.Reason, "%s requires requests or limits that they lack", c.Subject).
			advise("Set those that the error names, or give defaults in a LimitRange: %s",
				kubectl("edit", shortage.Owner))
	case strings.Contains(shortage.Error, "status unknown"):
		return c.because(c.Reason, "the usage of %s has not been counted", c.Subject).
			advise("The controller-manager counts it: run `kdoctor check` on a control plane node.")
	}
	return c.because(c.Reason, "%s has no room for them", c.Subject).
		advise("Lower what the namespace uses, or raise the quota: %s", kubectl("edit", quota))
}

func (c Cause) ofPodSecurity(shortage facts.Shortage) Cause {
	if shortage.Gate.Read.OK() && len(shortage.Gate.Details) == 0 {
		c = c.with(c.Subject,
			"has no enforce label, so the default in the API server's --admission-control-config-file applies")
	}
	level := "privileged"
	if strings.Contains(shortage.Error, `PodSecurity "restricted`) && !facts.IsAddon(shortage.Owner) {
		level = "baseline"
	}
	return c.because(c.Reason, "they violate the Pod Security level of %s", c.Subject).
		advise("Change the pod template as the error asks. If the pods need these rights, lower the "+
			"level for the whole namespace: "+
			"kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=%s",
			redact.Quote(shortage.Owner.Namespace), level)
}

func (c Cause) ofMissingObject(object facts.Owner) Cause {
	c = c.because(c.Reason, "%s does not exist", c.Subject)
	switch {
	case object.Kind != "ServiceAccount":
		return c.advise("Create it, or take its name out of the pod template.")
	case object.Name == "default":
		return c.advise("The controller-manager creates it: run `kdoctor check` on a control plane node.")
	}
	return c.advise("Correct serviceAccountName, or create it with the roles that it needs: %s",
		kubectl("create", object))
}

func (c Cause) ofWebhookFailure(cluster *facts.Cluster, shortage facts.Shortage) Cause {
	c = c.because(c.Reason, "%s cannot be called", c.Subject)
	failure, _ := facts.WebhookFailureIn(shortage.Error)
	i := slices.IndexFunc(cluster.Webhooks.Value, failure.Concerns)
	if i < 0 {
		return c.advise("An administrator must repair that webhook's backend, or remove its configuration.")
	}
	webhook := cluster.Webhooks.Value[i]
	problem := service.ExplainWebhook(cluster, webhook, failure.Error)
	c.Evidence = slices.Concat(c.Evidence, problem.Evidence)
	return c.because(c.Reason, "%s cannot be called, since %s", c.Subject, problem.Summary).advise("%s", problem.Advice)
}

// Name returns the kind and the name of an object, which may have no namespace.
func Name(object facts.Owner) string {
	switch {
	case object.Namespace == "":
		return object.Kind + " " + object.Name
	case object.Name == "":
		return object.Kind + " in " + object.Namespace
	}
	return object.String()
}

// Count says how many of its pods a workload has.
func Count(shortage facts.Shortage) string {
	if shortage.Have >= shortage.Wanted {
		return "cannot roll out new pods"
	}
	return fmt.Sprintf("has %d of %d pods", shortage.Have, shortage.Wanted)
}

func kubectl(verb string, object facts.Owner) string {
	words := []string{"kubectl"}
	if object.Namespace != "" {
		words = append(words, "-n", redact.Quote(object.Namespace))
	}
	words = append(words, verb, strings.ToLower(object.Kind))
	if object.Name != "" {
		words = append(words, redact.Quote(object.Name))
	}
	return strings.Join(words, " ")
}

// withoutPreamble drops what controllers and the API server put before the reason, such as a pod's random name.
func withoutPreamble(message string) string {
	for _, preamble := range []string{"Error creating: ", `" is forbidden: `, "Internal error occurred: "} {
		_, rest, _ := strings.Cut(message, preamble)
		message = cmp.Or(rest, message)
	}
	return message
}

func (c Cause) because(reason pods.Reason, format string, args ...any) Cause {
	c.Reason = reason
	c.Summary = fmt.Sprintf(format, args...)
	return c
}

func (c Cause) with(source, detail string) Cause {
	c.Evidence = append(slices.Clip(c.Evidence), finding.Evidence{Source: source, Detail: detail})
	return c
}

func (c Cause) advise(format string, args ...any) Cause {
	c.Advice = fmt.Sprintf(format, args...)
	return c
}
