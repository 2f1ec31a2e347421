package finding

// Acceptance is a known finding that somebody has decided to live with.
type Acceptance struct {
	ID      string `json:"id"`
	Subject string `json:"subject"` // any, if empty
	Reason  string `json:"reason"`
}
