package checks

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/fixtures"
)

// looksLikeCommand matches a program with a subcommand or an option. "kubeadm init" and "kubeadm join" alone are
// the names of what the user has run.
var looksLikeCommand = regexp.MustCompile(`\b(kdoctor (check|fix|why|undo|snapshot)|kubeadm (init phase|reset|certs|token|` +
	`upgrade \w+ phase|kubeconfig)|(kubectl|crictl|ctr|etcdctl|journalctl|nft|ufw|iptables|firewall-cmd|apt|dnf|rm|mv) -|` +
	`kubectl (get|describe|edit|create|delete|taint|label|uncordon)|ip (link|route|addr)|` +
	`(systemctl|timedatectl|hostnamectl|modprobe|swapoff|crictl|etcdctl|systemd-analyze) [a-z-])`)

// strayCommand returns what looks like a command but is not written as one, and so would not be completed.
func strayCommand(text string) string {
	text = strings.ReplaceAll(text, "not run kubeadm reset", "")
	for _, command := range slices.Backward(advice.Commands(text)) {
		text = text[:command.Start] + text[command.End:]
	}
	for _, span := range regexp.MustCompile("`[^` ]+ [^`]*`").FindAllString(strings.ReplaceAll(text, "``", ""), 1) {
		if !strings.HasPrefix(span, "` &&") {
			return span
		}
	}
	return looksLikeCommand.FindString(text)
}

// The recordings do not reach every sentence, so the source is read too.
func TestEveryCommandInTheSourceIsWrittenAsOne(t *testing.T) {
	t.Parallel()
	seen := 0
	visit := func(node ast.Node, position token.Position) {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			return
		}
		if method, ok := call.Fun.(*ast.SelectorExpr); !ok || !strings.EqualFold(method.Sel.Name, "advise") {
			return
		}
		text := ""
		for part := range ast.Preorder(call.Args[0]) {
			if literal, ok := part.(*ast.BasicLit); ok {
				unquoted, _ := strconv.Unquote(literal.Value)
				text += unquoted
			}
		}
		seen++
		if stray := strayCommand(text); stray != "" {
			t.Errorf("%s: put %q in backticks or after a colon, and its program in advice.Programs", position, stray)
		}
	}
	inspectSource(t, "checks", visit)
	inspectSource(t, "internal/pods", visit)
	if seen == 0 {
		t.Error("found no advice")
	}
}

func TestAllAdviceCanBePasted(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		// The run has flags, and the machine has etcd's data, whatever its role.
		s := *r.snapshot
		s.Invocation = facts.Invocation{Kubeconfig: "/chosen.conf"}
		s.Node.Machine.EtcdData.State = facts.OK
		for _, f := range Run(&s, Options{}) {
			checkAdvice(t, f)
			if f.Fix == nil {
				continue
			}
			lacksConfig := s.Intent.Config != nil && !strings.Contains(f.Fix.Command, " --config "+s.Intent.Config.Path)
			if lacksConfig || !strings.Contains(f.Fix.Command, " --kubeconfig /chosen.conf") {
				t.Errorf("%s lacks a flag of the run", f.Fix.Command)
			}
		}
	})
}

func checkAdvice(t *testing.T, f finding.Finding) {
	t.Helper()
	if stray := strayCommand(f.Advice); stray != "" {
		t.Errorf("%s: %q is not written as a command in: %s", f.ID, stray, f.Advice)
	}
	for _, command := range advice.Commands(f.Advice) {
		line := f.Advice[command.Start:command.End]
		needsOnlyCredentials := command.Is("kubectl") || command.Is("kdoctor", "why")
		switch {
		case strings.IndexAny(f.Advice[command.End:], ".,)") == 0:
			t.Errorf("%s: put %q in backticks, or the punctuation after it is pasted too", f.ID, line)
		case command.Is("kubeadm", "reset"):
			t.Errorf("%s advises a reset over etcd's data: %s", f.ID, f.Advice)
		case command.Is("kubeadm", "init", "phase") && !slices.Contains(command.Words, "--config"):
			t.Errorf("%s: %q would write kubeadm's defaults", f.ID, line)
		case needsOnlyCredentials && !strings.Contains(line, "--kubeconfig /chosen.conf"):
			t.Errorf("%s: %q may reach another cluster", f.ID, line)
		case !needsOnlyCredentials && !strings.HasPrefix(line, "sudo "):
			t.Errorf("%s: %q lacks sudo", f.ID, line)
		}
	}
}

func TestOnlyAWorkerWithoutEtcdIsToldToReset(t *testing.T) {
	t.Parallel()
	for name, hold := range map[string]func(*facts.Node){
		"nothing":  nil,
		"data":     func(n *facts.Node) { n.Machine.EtcdData.State = facts.OK },
		"manifest": func(n *facts.Node) { n.Manifests = []facts.Manifest{{Component: facts.EtcdServer}} },
		"unread":   func(n *facts.Node) { n.ManifestDir.State = facts.Denied },
	} {
		s := fixtures.Snapshot(t, "healthy-2")
		s.Node.Name, s.Node.Machine.Hostname = "renamed", "renamed"
		if hold != nil {
			hold(&s.Node)
		}
		text := ""
		for _, f := range Run(s, Options{Only: []string{"kubelet.name"}}) {
			text += f.Advice
		}
		resets := strings.Contains(text, "`sudo kubeadm reset`")
		if resets != (hold == nil) || resets == strings.Contains(text, neverReset) {
			t.Errorf("with %s: %s", name, text)
		}
	}
}
