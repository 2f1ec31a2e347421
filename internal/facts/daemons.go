package facts

// The daemons that may own /etc/resolv.conf. These are also the names of their units.
const (
	Resolved       = "systemd-resolved"
	NetworkManager = "NetworkManager"
)

// Daemons is the state of the programs that set up the machine's network.
type Daemons struct {
	Resolved Fact[Unit] `json:"resolved,omitzero"` // read only if /etc/resolv.conf is a link to one of its files
	// ManagedLinks is absent unless NetworkManager runs.
	ManagedLinks Fact[[]ManagedLink] `json:"managedLinks,omitzero"`
	// Balancers has those of HAProxy and keepalived that are installed as systemd units.
	Balancers []Balancer `json:"balancers,omitzero"`
}

// The programs that commonly serve the controlPlaneEndpoint.
const (
	HAProxy    = "haproxy"
	Keepalived = "keepalived"
)

// Balancer is one of those programs.
type Balancer struct {
	Unit      Unit `json:"unit,omitzero"`
	FailedRun Log  `json:"failedRun,omitzero"` // read only if it has failed
}

// ManagedLink is a link to which NetworkManager applies one of its connections.
type ManagedLink struct {
	Name       string `json:"name,omitzero"`
	Connection string `json:"connection,omitzero"`
	Connecting bool   `json:"connecting,omitzero"` // it waits, as for DHCP
}
