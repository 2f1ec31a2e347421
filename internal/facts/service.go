package facts

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ServiceRef is one port of a Service.
type ServiceRef struct {
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
	Port      int    `json:"port,omitzero"`
}

// Key is the key of the Service in Cluster.Backends.
func (r ServiceRef) Key() string { return r.Namespace + "/" + r.Name }

// Backend is a Service, and what is behind it.
type Backend struct {
	External  bool              `json:"external,omitzero"` // of type ExternalName
	Selector  map[string]string `json:"selector,omitzero"`
	Ports     []BackendPort     `json:"ports,omitzero"`
	Endpoints Outcome           `json:"endpoints,omitzero"` // of listing its EndpointSlices
	Ready     int               `json:"ready,omitzero"`     // on any port
	Changed   time.Time         `json:"changed,omitzero"`   // its creation, or its endpoints' last change

	// The rest is read only if something is amiss.

	Pods     Fact[[]corev1.Pod] `json:"pods,omitzero"`     // a few of those that it selects
	Declared []string           `json:"declared,omitzero"` // the ports that their containers declare
	Nearest  map[string]string  `json:"nearest,omitzero"`  // without any: the labels of the pod that comes closest
}

// BackendPort is one port of a Service.
type BackendPort struct {
	Port   int    `json:"port,omitzero"`
	Target string `json:"target,omitzero"` // a number or a name
	Ready  int    `json:"ready,omitzero"`
	// Probe is a connection to one ready pod, whose node is Node.
	Probe Probe  `json:"probe,omitzero"`
	Node  string `json:"node,omitzero"`
}

// AggregatedAPI is an APIService that another server than the API server provides.
type AggregatedAPI struct {
	Name      string     `json:"name,omitzero"`
	Service   ServiceRef `json:"service,omitzero"`
	Available bool       `json:"available,omitzero"`
	Message   string     `json:"message,omitzero"`
	Since     time.Time  `json:"since,omitzero"`
}

// Target is the workload or Service that why is asked about.
type Target struct {
	Owner    Owner
	Selector string // of its pods, in the API's syntax
	Wanted   int
	Have     int
	Ready    int
	Idle     string // why it wants no pods, such as "is suspended"
	Failure  string // why a Job has given up
	LastPod  string // one of that Job's failed pods
}
