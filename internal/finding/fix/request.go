package fix

import (
	"slices"
	"strings"
)

// Request is the arguments of kdoctor fix that select fixes and give them their values.
type Request struct {
	Names      []string // check IDs or groups
	All        bool
	Taints     bool
	Force      bool
	Server     string
	Nameserver string
	Address    string
	SANs       []string
}

type flag struct {
	name  string
	given bool
	value string
}

// flags keeps its order, since an unfinished run is recognized by its command line.
func (r Request) flags() []flag {
	return []flag{
		{name: "--all", given: r.All},
		{name: "--taints", given: r.Taints},
		{name: "--force", given: r.Force},
		{name: "--server", given: r.Server != "", value: r.Server},
		{name: "--nameserver", given: r.Nameserver != "", value: r.Nameserver},
		{name: "--address", given: r.Address != "", value: r.Address},
		{name: "--add-san", given: r.SANs != nil, value: strings.Join(r.SANs, ",")},
	}
}

// String returns the request as arguments of kdoctor fix.
func (r Request) String() string {
	words := slices.Clone(r.Names)
	for _, f := range r.flags() {
		if !f.given {
			continue
		}
		words = append(words, f.name)
		if f.value != "" {
			words = append(words, f.value)
		}
	}
	return strings.Join(words, " ")
}

// Empty reports whether no fix was selected. --force alone selects none.
func (r Request) Empty() bool {
	r.Force = false
	return len(r.Names) == 0 && !slices.ContainsFunc(r.flags(), func(f flag) bool { return f.given })
}

// HasFlag reports whether a flag was given. It takes the flag as a remedy shows it: "--nameserver IP".
func (r Request) HasFlag(usage string) bool {
	name, _, _ := strings.Cut(usage, " ")
	return slices.ContainsFunc(r.flags(), func(f flag) bool { return f.given && f.name == name })
}
