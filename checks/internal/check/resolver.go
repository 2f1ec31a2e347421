package check

import (
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
)

// SetNameserver returns the fix that gives the machine a nameserver. Only the user knows which one.
func SetNameserver() remedy.Remedy {
	return remedy.Repair("Set the machine's nameserver", remedy.SetNameserver{}).WithRequiredFlag("--nameserver IP")
}

// NoNameserver returns the evidence of why a resolv.conf gives no usable nameserver.
func NoNameserver(file facts.ResolvConf) []finding.Evidence {
	if !file.OK() {
		return []finding.Evidence{FileEvidence(file.File)}
	}
	f := finding.Finding{}.Evidencef(file.Path, "has no valid nameserver line")
	for _, line := range file.Malformed {
		f = f.SettingEvidencef(line, "%q is not a valid IP address", line.Value)
	}
	return f.Evidence
}
