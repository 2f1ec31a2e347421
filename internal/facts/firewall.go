package facts

import "slices"

// Firewall is the rules of nftables and of both iptables backends.
type Firewall struct {
	Manager string  `json:"manager,omitzero"` // firewalld, ufw, or "" for bare rules
	Chains  []Chain `json:"chains,omitzero"`
	Sets    []Set   `json:"sets,omitzero"`
	// Unlisted has, for each of the host's own IPv4 filter tables that could not be listed, the reason.
	Unlisted []string `json:"unlisted,omitzero"`
	// AllTables says that every table is in Chains or in Unread. Older snapshots have only the IPv4 filters.
	AllTables bool          `json:"allTables,omitzero"`
	Unread    []UnreadTable `json:"unread,omitzero"`
}

// UnreadTable is a table that could not be listed, or is too large for a snapshot.
type UnreadTable struct {
	Family string `json:"family,omitzero"`
	Table  string `json:"table,omitzero"`
	Reason string `json:"reason,omitzero"`
}

// IsClusterTable reports whether a table of nftables is kube-proxy's or a CNI plugin's, and not the host's own.
func IsClusterTable(name string) bool { return name == "kube-proxy" || NetworkAddon(name) != "" }

// IsIptablesTable reports whether iptables or ip6tables has a table of that name.
func IsIptablesTable(family, name string) bool {
	isIP := family == "ip" || family == "ip6"
	return isIP && slices.Contains([]string{"filter", "nat", "mangle", "raw", "security"}, name)
}

// IsHostFilter reports whether the firewall checks cannot pass without a table.
func IsHostFilter(family, name string) bool {
	if IsIptablesTable(family, name) {
		return name == "filter"
	}
	return slices.Contains([]string{"ip", "ip6", "inet"}, family) && !IsClusterTable(name)
}

// Chain is a list of rules. Only a base chain has a Hook, a Policy, a Type and a Priority.
type Chain struct {
	Backend  string `json:"backend,omitzero"` // nft or iptables
	Legacy   bool   `json:"legacy,omitzero"`  // it is in the legacy backend of iptables
	Program  string `json:"program,omitzero"` // what edits it, such as iptables-legacy, if not iptables or nft
	Family   string `json:"family,omitzero"`
	Table    string `json:"table,omitzero"`
	Name     string `json:"name,omitzero"`
	Hook     string `json:"hook,omitzero"`
	Type     string `json:"type,omitzero"` // nat, route, or "" for a filter
	Priority int    `json:"priority,omitzero"`
	Policy   string `json:"policy,omitzero"`
	Rules    []Rule `json:"rules,omitzero"`
}

// Rule is one rule. Opaque marks a condition that kdoctor cannot evaluate.
type Rule struct {
	Text    string   `json:"text,omitzero"`
	Handle  int      `json:"handle,omitzero"` // nft's
	Matches []Match  `json:"matches,omitzero"`
	Opaque  bool     `json:"opaque,omitzero"`
	Actions []Action `json:"actions,omitzero"`
	Verdict string   `json:"verdict,omitzero"` // accept, drop, reject, return, jump, goto, or "" to go on
	Target  string   `json:"target,omitzero"`
	// VerdictMap gives the verdict in place of Verdict.
	VerdictMap *Lookup `json:"verdictMap,omitzero"`
}

// Match is one condition of a Rule: Field is, or with Negated is not, one of Values. With a Lookup, the
// condition is that it finds an element.
type Match struct {
	Field   string   `json:"field,omitzero"`
	Mask    uint32   `json:"mask,omitzero"` // the bits of a mark or of the TCP flags that count; 0 for all
	Values  []string `json:"values,omitzero"`
	Lookup  *Lookup  `json:"lookup,omitzero"`
	Negated bool     `json:"negated,omitzero"`
}

// Lookup searches a set or a map for some fields of a packet.
type Lookup struct {
	// Fields are those of a Match. For an ipset they are src or dst, and its type says of what.
	Fields   []string  `json:"fields,omitzero"`
	Modulus  int       `json:"modulus,omitzero"` // how many values the field "random" has
	Set      string    `json:"set,omitzero"`     // its name, unless the rule itself lists the Elements
	Elements []Element `json:"elements,omitzero"`
}

// Set is an ipset, or a named set or map of nftables.
type Set struct {
	Family   string    `json:"family,omitzero"`
	Table    string    `json:"table,omitzero"` // "" for an ipset
	Name     string    `json:"name,omitzero"`
	Type     string    `json:"type,omitzero"` // of an ipset, such as hash:ip,port
	Elements []Element `json:"elements,omitzero"`
	Opaque   bool      `json:"opaque,omitzero"` // its elements are not known, or packets change them
}

// Element is a member of a set. In a map, it has a verdict or data.
type Element struct {
	Key     []string `json:"key,omitzero"`
	Verdict string   `json:"verdict,omitzero"`
	Target  string   `json:"target,omitzero"`
	Data    []string `json:"data,omitzero"`
}

// ActionKind is what an Action does.
type ActionKind string

// The kinds of actions. Those that translate an address also end their chain.
const (
	ActionSetMark    ActionKind = "set-mark"
	ActionNoTrack    ActionKind = "notrack"
	ActionDNAT       ActionKind = "dnat"
	ActionRedirect   ActionKind = "redirect"
	ActionSNAT       ActionKind = "snat"
	ActionMasquerade ActionKind = "masquerade"
	ActionUnknown    ActionKind = "unknown" // anything may happen to the packet
)

// Action is what a rule does to a packet or its connection.
type Action struct {
	Kind ActionKind `json:"kind,omitzero"`

	// Field, which is mark or ct-mark, becomes (Field & Keep) ^ (From & Copy) ^ Flip. From is the other of the two.
	Field string `json:"field,omitzero"`
	Keep  uint32 `json:"keep,omitzero"`
	Copy  uint32 `json:"copy,omitzero"`
	Flip  uint32 `json:"flip,omitzero"`

	// A translation is to Address and Port, of which one may be missing, or to the data of an element of Map.
	Address    string  `json:"address,omitzero"`
	Port       int     `json:"port,omitzero"`
	RandomPort bool    `json:"randomPort,omitzero"`
	Map        *Lookup `json:"map,omitzero"`
}
