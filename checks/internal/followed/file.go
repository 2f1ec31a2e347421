package followed

import (
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/lead"
)

// File reports a file or a program that a failing component names in its error.
func File() check.Check {
	return following(check.Check{
		ID:    checkid.ErrorFile,
		Title: "No component fails over a file or a program",
		Description: `A component says "no such file or directory", "permission denied" or "executable file not found",
			or exits over the content of a file that it was given.`,
		Method: `kdoctor takes the path from the error, follows it through the pod's volumes to the node, looks at what
			is there, and searches the component's configuration for the line that names it.`,
		ManualFix: `Provide the file, or correct the line that names it.`,
	}, facts.LeadFile, facts.LeadProgram)
}

func judgeFile(v *check.View, l facts.Lead) (finding.Finding, bool) {
	switch l.Problem {
	case lead.NoSuchFile:
		return judgeMissingFile(v, l)
	case "":
		return judgeContent(v, l)
	}
	f := fault(v, l, "cannot use %s: %s", l.Name, l.Problem).
		WithEvidence(fileEvidence(l)...).
		Advise("Correct what is at that path, or the setting that names it.%s", thenApply(v, l))
	changedSince := l.File.Changed.After(l.Error.Time) && !l.File.Mode.IsDir()
	return withError(f, l).AsLastResort(l.Error.Fatal), !changedSince
}

func judgeMissingFile(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "needs %s, which does not exist", l.Name).
		Advise("Provide it, or correct the setting that names it.%s", thenApply(v, l))
	switch {
	case l.Unmounted && l.File.Exists() && len(l.SetIn) > 0:
		f = fault(v, l, "needs %s, which is on none of its volumes", l.Name).
			Advise("Add a hostPath volume for it, and mount that in the container.")
	case l.File.Exists() && !l.Unmounted: // it has appeared since
		return f, false
	case l.File.State == facts.NotCollected && !l.Error.Fatal:
		return f, false
	}
	// A file that no setting names may be one that another program is about to write.
	isDefinite := l.Error.Fatal && len(l.SetIn) > 0 && !isAboutConnection(l)
	return withError(f.WithEvidence(fileEvidence(l)...), l).AsLastResort(isDefinite), true
}

// judgeContent is for a fatal error that names a file of the configuration, and has no complaint about finding it.
func judgeContent(v *check.View, l facts.Lead) (finding.Finding, bool) {
	f := fault(v, l, "rejects what is in %s", l.Name).
		WithEvidence(fileEvidence(l)...).
		Advise("Correct that file.")
	isFault := l.File.OK() && l.File.Mode.IsRegular() && !l.Unmounted && !l.File.Changed.After(l.Error.Time)
	return withError(f, l).AsLastResort(true), isFault && !isAboutConnection(l)
}

func judgeProgram(v *check.View, l facts.Lead) (finding.Finding, bool) {
	isMissing := l.Problem == lead.NoSuchFile || l.Problem == lead.NotInPath
	f := fault(v, l, "cannot run %s: %s", l.Name, l.Problem)
	switch {
	case isMissing && l.File.State == facts.Absent:
		f = fault(v, l, "is set to run %s, which does not exist", l.Name)
	case isMissing && l.File.State == facts.NotCollected && lead.IsInImage(l):
		f = fault(v, l, "is set to run %s, which its image does not have", l.Name)
	case l.File.Changed.After(l.Error.Time):
		return f, false
	}
	f = f.WithEvidence(fileEvidence(l)...).
		Advise("Install it, or correct the setting that names it.%s", thenApply(v, l))
	return withError(f, l).AsLastResort(l.Error.Fatal), true
}

// fileEvidence says what the second look found on the node.
func fileEvidence(l facts.Lead) []finding.Evidence {
	file := l.File
	var f finding.Finding
	switch {
	case file.State == facts.NotCollected, l.Unmounted && !file.Exists():
		return nil
	case !file.OK() && !strings.Contains(file.Path, "/"):
		f = f.Evidencef(file.Path, "is in no directory of PATH")
	case !file.OK():
		f = f.WithEvidence(check.FileEvidence(file))
	case file.Mode.IsDir():
		f = f.Evidencef(file.Path, "is a directory with mode %04o, owned by UID %d", file.Mode.Perm(), file.UID)
	default:
		f = f.Evidencef(file.Path, "has %s and mode %04o, and is owned by UID %d",
			check.CountOf(int(file.Size), "byte"), file.Mode.Perm(), file.UID)
	}
	return f.Evidence
}
