package journal

import (
	"os"
	"strings"
)

// UndoCommand returns the command line that reverts the run.
func (r *Run) UndoCommand() string { return program() + " undo " + r.ID }

// ResumeCommand returns the command line that made the run, and so resumes it.
func (r *Run) ResumeCommand() string {
	return strings.TrimSpace(program() + " fix " + r.Request + " " + strings.Join(r.Credentials.KubectlFlags(), " "))
}

// program has sudo only for root's journals, since each user has a state directory of their own.
func program() string {
	if os.Geteuid() == 0 {
		return "sudo kdoctor"
	}
	return "kdoctor"
}
