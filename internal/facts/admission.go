package facts

import (
	"regexp"
	"time"
)

// Write is a kind of request that admission can refuse.
type Write string

// The writes that kdoctor tries as a dry run. A cluster needs all but the last.
const (
	SystemPodWrite    Write = "system-pod"
	LeaderLeaseWrite  Write = "leader-lease"
	NodeLeaseWrite    Write = "node-lease"
	NodeStatusWrite   Write = "node-status"
	NodeUpdateWrite   Write = "node-update"
	RegistrationWrite Write = "registration"
	UserPodWrite      Write = "user-pod"
)

// Webhook is one entry of a validating or mutating webhook configuration.
type Webhook struct {
	Kind           string    `json:"kind,omitzero"` // of its configuration
	Configuration  string    `json:"configuration,omitzero"`
	Created        time.Time `json:"created,omitzero"`
	Name           string    `json:"name,omitzero"`
	FailsOpen      bool      `json:"failsOpen,omitzero"` // failurePolicy: Ignore
	TimeoutSeconds int       `json:"timeoutSeconds,omitzero"`
	// Host is what the API server's errors call the backend: NAME.NAMESPACE.svc:PORT, or the host of the URL.
	Host        string     `json:"host,omitzero"`
	Service     ServiceRef `json:"service,omitzero"` // zero for a URL
	HasCABundle bool       `json:"hasCABundle,omitzero"`
	Resources   []string   `json:"resources,omitzero"`
	// Intercepts lists the writes that its rules and selectors match. If it is Conditional, its
	// matchConditions may still exempt them.
	Intercepts  []Write `json:"intercepts,omitzero"`
	Conditional bool    `json:"conditional,omitzero"`
	// InterceptsReviews means that it is also called for each review of access, as a rule for all resources is.
	InterceptsReviews bool `json:"interceptsReviews,omitzero"`
}

// DryRun is how the API server answered a write that it was told not to store. Denied means that kdoctor's
// user may not try it, and Failed that it was refused.
type DryRun struct {
	Outcome
	Write Write `json:"write,omitzero"`
}

// WebhookFailure is the API server's error about a webhook that it could not call.
type WebhookFailure struct {
	Webhook string
	Host    string // empty if it failed before the request was made
	Error   string // from "failed calling webhook" on
}

var (
	webhookFailurePattern = regexp.MustCompile(`failed calling webhook "([^"]+)".*`)
	webhookHostPattern    = regexp.MustCompile(`Post "https://([^/?"]+)`)
)

// WebhookFailureIn finds such an error in a message.
func WebhookFailureIn(message string) (WebhookFailure, bool) {
	match := webhookFailurePattern.FindStringSubmatch(message)
	if match == nil {
		return WebhookFailure{}, false
	}
	failure := WebhookFailure{Webhook: match[1], Error: match[0]}
	if host := webhookHostPattern.FindStringSubmatch(failure.Error); host != nil {
		failure.Host = host[1]
	}
	return failure, true
}

// Concerns reports whether the failure is that webhook's. Names are unique only within one configuration.
func (f WebhookFailure) Concerns(webhook Webhook) bool {
	return f.Webhook == webhook.Name && (f.Host == "" || f.Host == webhook.Host)
}

// Shortage is a workload whose controller does not get all its pods created.
type Shortage struct {
	Owner  Owner `json:"owner,omitzero"`
	Wanted int   `json:"wanted,omitzero"`
	Have   int   `json:"have,omitzero"` // in a rollout, with the old pods
	// Error is why a pod was refused. It is empty if none was, as far as can be seen.
	Error string    `json:"error,omitzero"`
	Since time.Time `json:"since,omitzero"` // the first refusal that is known
	// DryRun is how the same pod fared just now. If it is OK, the Error is a past one.
	DryRun State `json:"dryRun,omitzero"`
	Gate   Gate  `json:"gate,omitzero"`
}

// GateKind says which part of admission refused a pod.
type GateKind string

// The kinds of Gate. The zero value is an error that names nothing.
const (
	QuotaGate          GateKind = "quota"
	LimitRangeGate     GateKind = "limit-range"
	PodSecurityGate    GateKind = "pod-security"
	PolicyGate         GateKind = "admission-policy"
	WebhookDenialGate  GateKind = "webhook-denial"
	WebhookFailureGate GateKind = "webhook-failure"
	MissingObjectGate  GateKind = "missing-object"
)

// Gate is the object that the refusal of a pod names, and how reading it went.
type Gate struct {
	Kind    GateKind `json:"kind,omitzero"`
	Object  Owner    `json:"object,omitzero"`
	Read    Outcome  `json:"read,omitzero"`
	Details []string `json:"details,omitzero"` // what in it bears on the refusal
}

// IsAddon reports whether a workload is part of the system: in kube-system, or a CNI plugin's agent.
func IsAddon(workload Owner) bool {
	isAgent := workload.Kind == "DaemonSet" && NetworkAddon(workload.Name) != ""
	return isAgent || workload.Namespace == "kube-system" && workload.Kind != "Job"
}
