package finding

// Acceptance is a known problem that the machine's owner has decided to live with.
type Acceptance struct {
	ID      string `json:"id"`      // of a check or a group
	Subject string `json:"subject"` // any, if empty
	Reason  string `json:"reason"`
}

// Covers reports whether a finding is the accepted problem. A pass or a skip needs no acceptance.
func (a Acceptance) Covers(f Finding) bool {
	if f.Status == Pass || f.Status == Skip {
		return false
	}
	return f.ID.In([]string{a.ID}) && (a.Subject == "" || a.Subject == f.Subject)
}
