package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks"
	"kdoctor/cmd/internal/remote"
	"kdoctor/cmd/internal/report"
	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/gather"
	"kdoctor/internal/redact"
)

// The values of --via.
const (
	viaSSH        = "ssh"
	viaKubernetes = "kubernetes"
)

// nodeOptions are the flags for checking several nodes at once.
type nodeOptions struct {
	names      []string
	all        bool
	via, image string
}

func (o *nodeOptions) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&o.names, "nodes", nil, "check these `nodes` together, instead of this machine")
	flags.BoolVar(&o.all, "all-nodes", false, "check every node of the cluster")
	flags.StringVar(&o.via, "via", viaSSH, "how to reach them: ssh or kubernetes")
	tag := strings.ReplaceAll(currentVersion(), "+", "-") // an image tag cannot contain "+"
	flags.StringVar(&o.image, "image", "localhost/kdoctor:"+tag, "with --via kubernetes: the `image`")
	for _, local := range []string{"from", "root", "config", "join", "no-network"} {
		command.MarkFlagsMutuallyExclusive("nodes", "all-nodes", local)
	}
}

func (o nodeOptions) wanted() bool { return o.all || len(o.names) > 0 }

func (o nodeOptions) validate() error {
	for _, name := range o.names {
		if !remote.ValidName(name) {
			return fmt.Errorf("--nodes: %q is not a valid host name", name)
		}
	}
	validVia := o.via == viaSSH || (o.via == viaKubernetes && o.wanted())
	if !validVia {
		return errors.New("--via must be ssh or kubernetes, and needs --nodes or --all-nodes")
	}
	return nil
}

// checkNodes takes a snapshot on each of the selected nodes, and checks them together.
func (a *app) checkNodes(ctx context.Context, options checkOptions, progress *status) (report.Report, error) {
	client, outcome := gather.Connect(ctx, options.Options)
	nodes := facts.Missing[[]corev1.Node](outcome)
	if client != nil {
		nodes = remote.ListNodes(ctx, client, listTimeout)
	}
	// Only nodes that are named, and reached over ssh, can be checked without the API server.
	needsAPI := options.nodes.all || options.nodes.via == viaKubernetes
	if needsAPI && !nodes.OK() {
		return report.Report{}, fmt.Errorf("the nodes cannot be listed (%s); name them with --nodes, over ssh", nodes.Error)
	}

	names := options.nodes.names
	if options.nodes.all {
		for _, node := range nodes.Value {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return report.Report{}, errors.New("the cluster has no nodes")
	}
	targets := remote.Targets(ctx, client, names, nodes.Value, options.Timeout)
	transport := a.transport(options, client, len(targets))

	var all checks.MultiNode
	result := report.Report{SchemaVersion: report.SchemaVersion, Taken: time.Now().UTC()}
	showProgress := func(awaited remote.Target, done int) {
		progress.waitingFor([]string{fmt.Sprintf("%s (%d of %d nodes done)", awaited.Name, done, len(targets))})
	}
	remote.Each(ctx, transport, targets, showProgress, func(target remote.Target, taken *facts.Snapshot, err error) {
		if err != nil {
			all.AddUnreachable(target.Name, redact.Line(err.Error()))
			result.Nodes = append(result.Nodes, report.UnreachableNode(target.Name))
			return
		}
		all.Add(target.Name, taken)
		result.Nodes = append(result.Nodes, report.NodeOf(taken))
	})
	result.Node = result.Nodes[0]
	result.Findings = all.Run(options.selection)
	// What is wrong with the cluster is fixed from here. The other commands are for their nodes.
	for i, f := range result.Findings {
		if f.Shared {
			result.Findings[i] = f.Pasteable(advice.Shell{Invocation: options.Invocation()})
		}
	}
	return result, ctx.Err()
}

// transport returns the way to the nodes that --via names. Jobs change the cluster, so it announces them.
func (a *app) transport(options checkOptions, client *apiserver.Client, nodeCount int) remote.Transport {
	if options.nodes.via == viaSSH {
		return remote.SSH{Timeout: options.Timeout}
	}
	a.say(fmt.Sprintf("Creating a Job in %s for each of %d nodes, from %s, on the host network "+
		"and with the host's files mounted read-only. Each is removed afterwards.", remote.Namespace, nodeCount, options.nodes.image))
	return remote.Jobs{Client: client, Image: options.nodes.image, Timeout: options.Timeout}
}
