package facts

// Firewall is the packet filter, reduced to what decides about new connections.
type Firewall struct {
	Manager string  `json:"manager,omitzero"` // firewalld, ufw, or "" for bare rules
	Chains  []Chain `json:"chains,omitzero"`
	// Unlisted has, for each table whose rules could not be listed, the reason.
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
