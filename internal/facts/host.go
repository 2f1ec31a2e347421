package facts

import (
	"net/netip"
	"time"
)

// Machine is the hardware and the basics of the operating system.
type Machine struct {
	Hostname       string        `json:"hostname,omitzero"`
	Architecture   string        `json:"architecture,omitzero"`
	KernelRelease  string        `json:"kernelRelease,omitzero"`
	SystemUUID     string        `json:"systemUUID,omitzero"`
	MachineID      string        `json:"machineID,omitzero"`
	BootID         string        `json:"bootID,omitzero"`
	Booted         time.Time     `json:"booted,omitzero"`
	CPUs           int           `json:"cpus,omitzero"`
	MemoryBytes    int64         `json:"memoryBytes,omitzero"`
	AvailableBytes int64         `json:"availableBytes,omitzero"`
	Cgroups        Fact[Cgroups] `json:"cgroups,omitzero"`
	Swap           Fact[[]Swap]  `json:"swap,omitzero"`
	SwapAtBoot     []SwapSource  `json:"swapAtBoot,omitzero"`
	Disks          []Disk        `json:"disks,omitzero"`
	MissingTools   []string      `json:"missingTools,omitzero"`
	EtcdData       File          `json:"etcdData,omitzero"` // the member folder, if etcd has run here
}

// Cgroups describes the cgroup hierarchy.
type Cgroups struct {
	Version     int      `json:"version,omitzero"`
	Controllers []string `json:"controllers,omitzero"`
}

// Swap is an active swap area.
type Swap struct {
	Device    string `json:"device,omitzero"`
	UsedBytes int64  `json:"usedBytes,omitzero"`
}

// SwapSource is something that turns swap on at boot.
type SwapSource struct {
	Kind SwapKind `json:"kind,omitzero"`
	Setting
}

// SwapKind names the mechanism behind a SwapSource.
type SwapKind string

// The mechanisms.
const (
	SwapFstab SwapKind = "fstab"
	SwapUnit  SwapKind = "unit"
	SwapZram  SwapKind = "zram"
)

// Disk is a file system that the kubelet watches. Signal is its name in evictionHard.
type Disk struct {
	Signal     string `json:"signal,omitzero"`
	Path       string `json:"path,omitzero"`
	Bytes      int64  `json:"bytes,omitzero"`
	FreeBytes  int64  `json:"freeBytes,omitzero"`
	Inodes     int64  `json:"inodes,omitzero"`
	FreeInodes int64  `json:"freeInodes,omitzero"`
}

// Kernel holds the sysctls and modules that Kubernetes needs.
type Kernel struct {
	Sysctls     map[string]Sysctl `json:"sysctls,omitzero"`
	SysctlFiles []string          `json:"sysctlFiles,omitzero"` // every file that is applied at boot, in order
	Unread      []File            `json:"unread,omitzero"`      // those of them whose settings are not known
	Netfilter   Module            `json:"netfilter,omitzero"`
}

// Sysctl is one key, now and as configured.
type Sysctl struct {
	Live   Fact[string] `json:"live,omitzero"`
	Boot   Settings     `json:"boot,omitzero"`   // as systemd-sysctl applies them
	Reload Settings     `json:"reload,omitzero"` // as sysctl --system applies them
}

// Module is a kernel module, now and at boot.
type Module struct {
	Present     Fact[bool] `json:"present,omitzero"`
	BuiltIn     bool       `json:"builtIn,omitzero"`
	Unavailable bool       `json:"unavailable,omitzero"` // the running kernel's module list does not have it
	LoadedBy    *Setting   `json:"loadedBy,omitzero"`
	Blacklisted *Setting   `json:"blacklisted,omitzero"`
}

// Network holds addresses, routes and listening sockets.
type Network struct {
	Addresses   []Address      `json:"addresses,omitzero"`
	Routes      []Route        `json:"routes,omitzero"`
	Listeners   []Listener     `json:"listeners,omitzero"`
	BridgePorts map[string]int `json:"bridgePorts,omitzero"`
}

// Address is an address on an interface.
type Address struct {
	Interface string       `json:"interface,omitzero"`
	Prefix    netip.Prefix `json:"prefix,omitzero"`
	MTU       int          `json:"mtu,omitzero"`
}

// Route is a unicast route. A default route has a Destination of length zero.
type Route struct {
	Destination netip.Prefix `json:"destination,omitzero"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	Interface   string       `json:"interface,omitzero"`
}

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.AddrPort `json:"address,omitzero"`
	PID     int            `json:"pid,omitzero"`
	Program string         `json:"program,omitzero"`
}

// Has reports whether a program on this machine can bind addr.
func (n Network) Has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	for _, a := range n.Addresses {
		if a.Prefix.Addr() == addr {
			return true
		}
	}
	return addr.IsLoopback() || addr.IsUnspecified()
}

// RouteTo returns the most specific route that covers addr.
func (n Network) RouteTo(addr netip.Addr) (best Route, found bool) {
	for _, route := range n.Routes {
		if route.Destination.Contains(addr) && (!found || route.Destination.Bits() > best.Destination.Bits()) {
			best, found = route, true
		}
	}
	return best, found
}

// Resolver is how the machine looks up names.
type Resolver struct {
	ResolvConf
	Owner    string         `json:"owner,omitzero"` // the daemon that writes the file, if any
	Hosts    Fact[Settings] `json:"hosts,omitzero"`
	Answers  []DNSAnswer    `json:"answers,omitzero"`
	Upstream ResolvConf     `json:"upstream,omitzero"` // systemd-resolved's list of real servers
}

// ResolvConf is a parsed resolver file.
type ResolvConf struct {
	File
	Nameservers Settings `json:"nameservers,omitzero"`
	Malformed   Settings `json:"malformed,omitzero"` // nameserver lines without a valid address
}

// DNSAnswer is one nameserver's reply about one name.
type DNSAnswer struct {
	Probe
	Name string `json:"name,omitzero"`
}

// Unit is the state of a systemd unit.
type Unit struct {
	Name        string    `json:"name,omitzero"`
	Load        string    `json:"load,omitzero"`
	Active      string    `json:"active,omitzero"`
	Sub         string    `json:"sub,omitzero"`
	Enabled     string    `json:"enabled,omitzero"`
	Restarts    int       `json:"restarts,omitzero"`
	ExitStatus  int       `json:"exitStatus,omitzero"`
	PID         int       `json:"pid,omitzero"`
	Started     time.Time `json:"started,omitzero"`
	NeedsReload bool      `json:"needsReload,omitzero"`
}

// Running reports whether the unit's process is up.
func (u Unit) Running() bool { return u.Active == "active" }

// Masked reports whether somebody forbade the unit to start.
func (u Unit) Masked() bool {
	return u.Load == "masked" || u.Enabled == "masked" || u.Enabled == "masked-runtime"
}

// Program is an installed binary.
type Program struct {
	Path    string `json:"path,omitzero"`
	Version string `json:"version,omitzero"`
}

// Firewall is the packet filter, reduced to what decides about new connections.
type Firewall struct {
	Manager string  `json:"manager,omitzero"` // firewalld, ufw, or "" for bare rules
	Chains  []Chain `json:"chains,omitzero"`
	// Unlisted says of each table whose rules are not known why that is.
	Unlisted []string `json:"unlisted,omitzero"`
}

// Chain is a list of rules. Only a base chain has a Hook and a Policy.
type Chain struct {
	Backend string `json:"backend,omitzero"` // nft or iptables
	Family  string `json:"family,omitzero"`
	Table   string `json:"table,omitzero"`
	Name    string `json:"name,omitzero"`
	Hook    string `json:"hook,omitzero"`
	Policy  string `json:"policy,omitzero"`
	Rules   []Rule `json:"rules,omitzero"`
}

// Rule is one filter rule. Opaque marks a condition that kdoctor cannot evaluate.
type Rule struct {
	Text    string  `json:"text,omitzero"`
	Matches []Match `json:"matches,omitzero"`
	Opaque  bool    `json:"opaque,omitzero"`
	Verdict string  `json:"verdict,omitzero"` // accept, drop, reject, return, jump, goto, or "" to go on
	Target  string  `json:"target,omitzero"`
}

// Match is one condition of a Rule: Field is, or with Negated is not, one of Values.
type Match struct {
	Field   string   `json:"field,omitzero"`
	Values  []string `json:"values,omitzero"`
	Negated bool     `json:"negated,omitzero"`
}
