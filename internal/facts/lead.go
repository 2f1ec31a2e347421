package facts

import "time"

// The programs of a Lead, beside the kubelet, the static pods by their names and the add-ons by their Owner.
const (
	RuntimeProgram = "the container runtime"
	SandboxProgram = "pod sandboxes" // the runtime and the CNI plugin, as they set up a pod on this node
)

// ProgramError is an error of a program, from its log, an event, a condition or a health endpoint.
type ProgramError struct {
	Source string    `json:"source,omitzero"`
	Text   string    `json:"text,omitzero"`
	Time   time.Time `json:"time,omitzero"`
	Fatal  bool      `json:"fatal,omitzero"` // the program gave up over it
	// Blocking means that the program runs on, but cannot do its work.
	Blocking bool `json:"blocking,omitzero"`
	// OnHost marks what the kubelet or the runtime says about a pod. Its paths are the node's, not the container's.
	OnHost bool `json:"onHost,omitzero"`
}

// LeadKind is the kind of thing that an error names.
type LeadKind string

// The kinds of leads.
const (
	LeadPermission   LeadKind = "permission"
	LeadProgram      LeadKind = "program"
	LeadHost         LeadKind = "host"
	LeadCertificate  LeadKind = "certificate"
	LeadFile         LeadKind = "file"
	LeadAddress      LeadKind = "address"
	LeadListen       LeadKind = "listen"
	LeadSetting      LeadKind = "setting"
	LeadPodAddresses LeadKind = "podAddresses"
)

// Lead is a thing that an error names, and what a second look at that thing found.
type Lead struct {
	Program string       `json:"program,omitzero"`
	Error   ProgramError `json:"error,omitzero"`
	Kind    LeadKind     `json:"kind,omitzero"`
	Name    string       `json:"name,omitzero"`
	Problem string       `json:"problem,omitzero"` // what the error says of it, such as "permission denied"

	SetIn Settings `json:"setIn,omitzero"` // the lines of the program's configuration that name it
	// Elsewhere means that the program runs on another node, or in a network of its own.
	Elsewhere bool `json:"elsewhere,omitzero"`
	// Guessed means that the error only describes the setting, and has neither its name nor its value.
	Guessed bool `json:"guessed,omitzero"`
	// Outdated means that the configuration has changed since the error.
	Outdated bool `json:"outdated,omitzero"`

	File      File          `json:"file,omitzero"`      // on the node; not collected if only a container can see it
	Unmounted bool          `json:"unmounted,omitzero"` // no volume leads to it, so File is the same path on the node
	Probe     Probe         `json:"probe,omitzero"`
	Request   *DeniedAccess `json:"request,omitzero"`

	Reservations Fact[Reservations] `json:"reservations,omitzero"`
}

// Reservations counts the addresses that the host-local plugin has handed out. It keeps one file for each.
type Reservations struct {
	Dir    string `json:"dir,omitzero"`
	Total  int    `json:"total,omitzero"`
	Leaked int    `json:"leaked,omitzero"` // for a sandbox that the runtime does not know
}

// DeniedAccess is a request that the API server has refused as forbidden.
type DeniedAccess struct {
	User      string `json:"user,omitzero"`
	Verb      string `json:"verb,omitzero"`
	Group     string `json:"group,omitzero"`
	Resource  string `json:"resource,omitzero"`
	Name      string `json:"name,omitzero"`
	Namespace string `json:"namespace,omitzero"`

	// StillDenied has those of Verb and its usual companions that the API server refuses now.
	StillDenied Fact[[]string] `json:"stillDenied,omitzero"`
	// Roles are bound to the user by name, as "ClusterRole NAME" or "Role NAMESPACE/NAME".
	Roles        Fact[[]string] `json:"roles,omitzero"`
	MissingRoles []string       `json:"missingRoles,omitzero"` // those of Roles that do not exist
}
