package node

import (
	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func HostUnitLines() check.Check {
	return check.Check{
		ID: checkid.HostUnitLines, Title: "systemd ignores no line that sets up the kubelet or the runtime", Run: judgeUnitLines,
		Description: `systemd skips a line that it cannot read and starts the service all the same, so a flag or a proxy that is plainly
			in the file never takes effect. Environment files are not shell scripts, and keys in a unit are case-sensitive.`,
		Method:    `Both units, their drop-ins and their environment files, read by systemd's rules.`,
		ManualFix: `Correct the line, run systemctl daemon-reload, and restart the service.`,
	}
}

func judgeUnitLines(v *check.View) (findings []finding.Finding) {
	for i, lines := range []facts.Settings{v.Node.Kubelet.IgnoredLines, v.Node.Runtime.IgnoredLines} {
		if len(lines) == 0 {
			continue
		}
		unit := check.Pick(i == 0, facts.KubeletName, v.Node.Runtime.Kind)
		f := check.Warn(unit, "systemd ignores %s meant for %s", check.CountOf(len(lines), "setting"), check.DisplayName(unit))
		for _, line := range lines {
			f = f.SettingEvidencef(line, "%s", line.Value)
		}
		findings = append(findings, f.Advise("Correct or remove that, then run: systemctl daemon-reload && systemctl restart %s", unit))
	}
	return findings
}
