package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/redact"
	"kdoctor/remediate"
)

// dialogue is the engine's view of the user.
type dialogue struct {
	status
	dryRun, yes bool
	needsYes    bool // without a terminal
}

func (d *dialogue) Approve(ctx context.Context, plan *remediate.Plan) error {
	a := d.app
	d.clear()
	text := report.Plan(plan, a.style())
	if a.output == "text" {
		_ = a.print(text) // a reader that has gone does not change what was asked for
	}
	switch {
	case d.dryRun || d.yes || len(plan.Steps()) == 0:
		return nil
	case !interactive() && d.needsYes:
		return errors.New("without a terminal, --all needs --yes; nothing was changed")
	case !interactive():
		return nil
	case a.output != "text" || a.style().Width == 0: // the plan has not reached the screen
		_, _ = fmt.Fprint(a.err, text)
	}
	if !a.confirm(ctx, "Apply this?") {
		return errors.New("declined; this plan was not applied")
	}
	return nil
}

func (d *dialogue) Doing(step string) {
	d.clear()
	d.app.say("· " + redact.Secrets(step))
}

func (d *dialogue) Waiting(what string) { d.show("· Waiting for " + what) }

func (a *app) engineFlags(command *cobra.Command) (*remediate.Engine, *dialogue) {
	talk := &dialogue{status: status{app: a}}
	engine := &remediate.Engine{StateDir: remediate.StateDir(), UI: talk, Patience: 3 * time.Minute}
	a.outputFlag(command, "text", "json")
	command.Flags().BoolVar(&talk.dryRun, "dry-run", false, "show the plan, and change nothing")
	command.Flags().BoolVarP(&talk.yes, "yes", "y", false, "do not ask")
	return engine, talk
}

func (a *app) fixCommand() *cobra.Command {
	var request remediate.Request
	command := &cobra.Command{
		Use:   "fix [ID...]",
		Short: "Mend what check found: plan, apply, verify",
		Long: `Mend what check found. Without arguments it only lists what it could do.

--all takes the repairs: fixes with one right answer. Choices, such as taints
and firewall rules, run only when named. On a terminal it shows the plan and
asks. Every change is journalled, and "kdoctor undo" takes it back.

Exit status: 0 done and verified, or nothing to do; 1 something failed, was
refused or was declined; 2 wrong usage.`,
		Example: `  sudo kdoctor fix --all --dry-run
  sudo kdoctor fix runtime.cgroup-driver
  kdoctor fix --taints`,
		ValidArgsFunction: completeChecks,
	}
	engine, talk := a.engineFlags(command)
	nodeFlags(command, &engine.Options)
	flags := command.Flags()
	flags.BoolVar(&request.All, "all", false, "apply every repair")
	flags.BoolVar(&request.Taints, "taints", false, "let pods run on a control plane without workers")
	flags.BoolVar(&request.Force, "force", false, "with --taints: even if there are workers")
	flags.StringVar(&request.Server, "server", "", "point the kubeconfigs that fail at this `URL`")
	flags.StringVar(&request.Nameserver, "nameserver", "", "make this `IP` the machine's nameserver")
	flags.StringVar(&request.Address, "address", "", "move a single control plane to this `IP`")
	flags.StringSliceVar(&request.SANs, "add-san", nil, "add a `name` or IP to the API server's certificate")
	flags.DurationVar(&engine.Patience, "wait", engine.Patience, "how long a cure may take")
	command.RunE = func(command *cobra.Command, names []string) (err error) {
		request.Names, engine.DryRun, talk.needsYes = names, talk.dryRun, request.All
		if err := errors.Join(known(names...), validate(&engine.Options), validateRequest(&request)); err != nil {
			return err
		}
		if engine.Selection.Accepted, err = accepted(""); err != nil {
			return err
		}
		outcome, err := engine.Fix(command.Context(), request)
		talk.clear()
		return a.conclude(outcome, err, func(result report.Fix) string { return result.Text(a.style(), request.Empty()) })
	}
	return command
}

func (a *app) conclude(outcome *remediate.Outcome, err error, text func(report.Fix) string) error {
	result := report.NewFix(outcome)
	if result.Notices = a.notices; err != nil {
		result.Error = redact.Secrets(err.Error())
	}
	if a.output == "text" {
		_ = a.print(text(result)) // the exit code still tells
	} else {
		_ = a.printData(result)
	}
	if err == nil || errors.Is(err, remediate.ErrNoSuchRun) {
		return err
	}
	return failure{errors.New(err.Error())} // a closed pipe further down is no reason to pass for a success
}

func validateRequest(request *remediate.Request) error {
	for flag, value := range map[string]*string{"--nameserver": &request.Nameserver, "--address": &request.Address} {
		if addr, err := netip.ParseAddr(*value); *value != "" && (err != nil || addr.IsUnspecified() || addr.IsMulticast()) {
			return fmt.Errorf("%s %q is not an IP address of a machine", flag, *value)
		} else if *value != "" {
			*value = addr.String()
		}
	}
	if server := kubeconfig.WithScheme(request.Server); request.Server != "" && (!strings.HasPrefix(server, "https://") || strings.Contains(server, "@")) {
		return fmt.Errorf("--server %q is not https://HOST:PORT", request.Server)
	} else if request.Server != "" {
		request.Server = server
	}
	for i, name := range request.SANs {
		if addr, err := netip.ParseAddr(name); err == nil {
			request.SANs[i] = addr.String()
		} else if request.SANs[i] = strings.ToLower(name); len(validation.IsDNS1123Subdomain(strings.TrimPrefix(request.SANs[i], "*."))) > 0 {
			return fmt.Errorf("--add-san %q is neither a DNS name nor an IP address", name)
		}
	}
	if request.Address != "" && (request.All || request.SANs != nil || request.Server != "" || len(request.Names) > 0 && request.Names[0] != string(checkid.NetworkAddress)) {
		return errors.New("--address is a plan of its own; run other fixes before or after it")
	}
	return nil
}
