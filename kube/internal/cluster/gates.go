package cluster

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// gatePattern is the error of one admission plugin. Its group, if it has one, is the name of the object.
type gatePattern struct {
	pattern    string
	kind       facts.GateKind
	objectKind string
	namespaced bool
}

// gatePatterns has webhooks and policies first, since their messages are free text that may quote another's.
func gatePatterns() []gatePattern {
	return []gatePattern{
		{`failed calling webhook "([^"]+)"`, facts.WebhookFailureGate, "webhook", false},
		{`admission webhook "([^"]+)" denied`, facts.WebhookDenialGate, "webhook", false},
		{`ValidatingAdmissionPolicy '([^']+)'`, facts.PolicyGate, "ValidatingAdmissionPolicy", false},
		{`violates PodSecurity`, facts.PodSecurityGate, "Namespace", false},
		{`(?:exceeded|failed|status unknown for) quota: ([a-z0-9.-]+)`, facts.QuotaGate, "ResourceQuota", true},
		{`(?:imum \S+ usage|max limit to request ratio) per `, facts.LimitRangeGate, "LimitRange", true},
		{`serviceaccount "([^"]+)" not found`, facts.MissingObjectGate, "ServiceAccount", true},
		{`no PriorityClass with name (\S+) was found`, facts.MissingObjectGate, "PriorityClass", false},
		{`RuntimeClass "([^"]+)" not found`, facts.MissingObjectGate, "RuntimeClass", false},
	}
}

// gateIn extracts what the refusal of a pod in a namespace names.
func gateIn(message, namespace string) facts.Gate {
	for _, candidate := range gatePatterns() {
		match := regexp.MustCompile(candidate.pattern).FindStringSubmatch(message)
		if match == nil {
			continue
		}
		gate := facts.Gate{Kind: candidate.kind, Object: facts.Owner{Kind: candidate.objectKind}}
		if len(match) > 1 {
			gate.Object.Name = match[1]
		}
		if candidate.namespaced {
			gate.Object.Namespace = namespace
		}
		return gate
	}
	return facts.Gate{}
}

// readGate reads the object that a refusal names.
func (r *reader) readGate(ctx context.Context, namespace, message string) facts.Gate {
	gate := gateIn(message, namespace)
	var err error
	switch name := gate.Object.Name; gate.Kind {
	case facts.QuotaGate:
		gate.Details, err = r.quotaDetails(ctx, apiserver.ResourceQuotas(namespace).Named(name), message)
	case facts.LimitRangeGate:
		err = r.readLimitRanges(ctx, &gate, message)
	case facts.PodSecurityGate:
		gate.Object.Name = namespace
		gate.Details, err = r.podSecurityDetails(ctx, namespace)
	case facts.PolicyGate:
		gate.Details, err = r.policyDetails(ctx, name, message)
	case facts.MissingObjectGate:
		err = r.client.Exists(ctx, refOfMissing(gate.Object))
	case facts.WebhookDenialGate, facts.WebhookFailureGate:
		return r.webhookGate(ctx, gate, message)
	default:
		return gate
	}
	gate.Read = apiserver.OutcomeOf(err)
	return gate
}

func refOfMissing(object facts.Owner) apiserver.Ref {
	switch object.Kind {
	case "PriorityClass":
		return apiserver.PriorityClasses().Named(object.Name)
	case "RuntimeClass":
		return apiserver.RuntimeClasses().Named(object.Name)
	}
	return apiserver.ServiceAccounts(object.Namespace).Named(object.Name)
}

// quotaDetails says how much is used of the resources that the message names.
func (r *reader) quotaDetails(ctx context.Context, ref apiserver.Ref, message string) ([]string, error) {
	var quota corev1.ResourceQuota
	err := r.client.Get(ctx, ref, &quota)
	_, named, _ := strings.Cut(message, "quota: ")
	var details []string
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		if strings.Contains(named, string(name)) {
			hard, used := quota.Spec.Hard[name], quota.Status.Used[name]
			details = append(details, fmt.Sprintf("%s: %s of %s used", name, &used, &hard))
		}
	}
	return details, err
}

// readLimitRanges finds the LimitRange by its bound, since the error does not name it.
func (r *reader) readLimitRanges(ctx context.Context, gate *facts.Gate, message string) error {
	ref := apiserver.LimitRanges(gate.Object.Namespace)
	return apiserver.List(ctx, r.client, ref, apiserver.Selector{}, func(limitRange *corev1.LimitRange) {
		var details []string
		for _, limit := range limitRange.Spec.Limits {
			details = slices.Concat(details,
				boundsIn(message, "minimum %s usage", limit.Type, limit.Min),
				boundsIn(message, "maximum %s usage", limit.Type, limit.Max),
				boundsIn(message, "%s max limit to request ratio", limit.Type, limit.MaxLimitRequestRatio))
		}
		if len(details) > 0 && gate.Object.Name == "" {
			gate.Object.Name, gate.Details = limitRange.Name, details
		}
	})
}

// boundsIn words each bound as the LimitRanger does, and returns those that the message has.
func boundsIn(message, format string, per corev1.LimitType, bounds corev1.ResourceList) []string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(bounds)) {
		bound := bounds[name]
		text := fmt.Sprintf(format+" per %s is %s", name, per, &bound)
		if strings.Contains(message, text+",") || strings.Contains(message, text+".") {
			found = append(found, text)
		}
	}
	return found
}

func (r *reader) podSecurityDetails(ctx context.Context, name string) ([]string, error) {
	var namespace corev1.Namespace
	err := r.client.Get(ctx, apiserver.Namespaces().Named(name), &namespace)
	if level := namespace.Labels[enforceLabel]; level != "" {
		return []string{"has the label " + enforceLabel + "=" + level}, err
	}
	return nil, err
}

// policyDetails returns the expressions whose message the refusal has.
func (r *reader) policyDetails(ctx context.Context, name, message string) ([]string, error) {
	var policy admissionv1.ValidatingAdmissionPolicy
	err := r.client.Get(ctx, apiserver.ValidatingAdmissionPolicies().Named(name), &policy)
	var details []string
	for _, validation := range policy.Spec.Validations {
		expression := redact.Line(validation.Expression)
		hasMessage := validation.Message != "" && strings.Contains(message, validation.Message)
		if hasMessage || strings.Contains(message, expression) || len(policy.Spec.Validations) == 1 {
			details = append(details, "requires "+expression)
		}
	}
	return details, err
}

// webhookGate puts the configuration in place of the webhook that the message names, and reads a backend that fails.
func (r *reader) webhookGate(ctx context.Context, gate facts.Gate, message string) facts.Gate {
	webhooks := r.webhooks()
	if !webhooks.OK() {
		gate.Read = webhooks.Outcome
		return gate
	}
	failure, failed := facts.WebhookFailureIn(message)
	failure.Webhook = gate.Object.Name
	i := slices.IndexFunc(webhooks.Value, failure.Concerns)
	if i < 0 {
		gate.Read.State = facts.Absent
		return gate
	}
	webhook := webhooks.Value[i]
	if failed && webhook.Service.Name != "" {
		r.backend(ctx, webhook.Service)
	}
	gate.Read.State = facts.OK
	gate.Object = facts.Owner{Kind: webhook.Kind, Name: webhook.Configuration}
	gate.Details = []string{"has the webhook " + webhook.Name + ", at " + webhook.Host}
	return gate
}
