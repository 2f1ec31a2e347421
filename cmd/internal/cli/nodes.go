package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks"
	"kdoctor/cmd/internal/remote"
	"kdoctor/cmd/internal/report"
	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/redact"
)

type nodeOptions struct {
	names      []string
	all        bool
	via, image string
}

func (o *nodeOptions) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&o.names, "nodes", nil, "examine these `nodes` together, instead of this machine")
	flags.BoolVar(&o.all, "all-nodes", false, "examine every node of the cluster")
	flags.StringVar(&o.via, "via", "ssh", "how to reach them: ssh or kubernetes")
	flags.StringVar(&o.image, "image", "localhost/kdoctor:"+strings.ReplaceAll(currentVersion(), "+", "-"), "with --via kubernetes: the `image`")
	for _, local := range []string{"from", "root", "config", "join", "no-network"} {
		command.MarkFlagsMutuallyExclusive("nodes", "all-nodes", local)
	}
}

func (o nodeOptions) wanted() bool { return o.all || len(o.names) > 0 }

func (o nodeOptions) validate() error {
	for _, name := range o.names {
		if !remote.ValidName(name) {
			return fmt.Errorf("--nodes: %q is not the name of a machine", name)
		}
	}
	if o.via != "ssh" && (o.via != "kubernetes" || !o.wanted()) {
		return errors.New("--via is ssh or kubernetes, and goes with --nodes or --all-nodes")
	}
	return nil
}

func (a *app) examineNodes(ctx context.Context, options checkOptions, progress *status) (report.Report, error) {
	client, outcome := gather.Connect(ctx, options.Options)
	nodes := facts.Missing[[]corev1.Node](outcome)
	if client != nil && client.Access.KubeletCredentials {
		nodes.State, nodes.Error = facts.Denied, "a kubelet's credentials see only its own node"
	} else if client != nil {
		limited, cancel := context.WithTimeout(ctx, whyTimeout)
		defer cancel()
		nodes = client.Nodes(limited, "")
	}
	if !nodes.OK() && (options.nodes.all || options.nodes.via != "ssh") {
		return report.Report{}, fmt.Errorf("the nodes cannot be listed (%s); name them with --nodes, over ssh", nodes.Error)
	}
	targets := targetsOf(ctx, options, client, nodes.Value)
	if len(targets) == 0 {
		return report.Report{}, errors.New("the cluster has no nodes")
	}
	var transport remote.Transport = remote.SSH{Timeout: options.Timeout}
	if options.nodes.via != "ssh" {
		transport = remote.Jobs{Client: client, Image: options.nodes.image, Timeout: options.Timeout}
		a.say(fmt.Sprintf("Creating a Job in %s for each of %d nodes, from %s, on the host's network and with its files read-only. Each is removed afterwards.", remote.Namespace, len(targets), options.nodes.image))
	}
	var judged checks.MultiNode
	result := report.Report{SchemaVersion: report.SchemaVersion, Taken: time.Now().UTC()}
	remote.Each(ctx, transport, targets, func(awaited remote.Target, done int) {
		progress.readings([]string{fmt.Sprintf("%s (%d of %d nodes done)", awaited.Name, done, len(targets))})
	},
		func(target remote.Target, taken *facts.Snapshot, err error) {
			if err != nil {
				judged.AddUnreachable(target.Name, redact.Line(err.Error()))
				taken = &facts.Snapshot{Node: facts.Node{Name: target.Name, Role: facts.RoleNone, Stage: facts.StageNotANode}}
			} else {
				judged.Add(target.Name, taken)
			}
			result.Nodes = append(result.Nodes, report.New(taken, nil).Node)
		})
	result.Node, result.Findings = result.Nodes[0], judged.Run(options.selection)
	return result, ctx.Err()
}

func targetsOf(ctx context.Context, options checkOptions, client *apiserver.Client, nodes []corev1.Node) []remote.Target {
	var targets []remote.Target
	addresses, apiPorts := map[string]string{}, map[string]string{}
	names := options.nodes.names
	for i, node := range nodes {
		if address := facts.InternalIP(&nodes[i]); address.IsValid() {
			addresses[node.Name] = address.String()
		}
		if options.nodes.all {
			names = append(names, node.Name)
		}
	}
	if len(nodes) > 0 {
		ctx, cancel := context.WithTimeout(ctx, options.Timeout)
		defer cancel()
		// Without these, the API servers' ports are merely not tried.
		_ = apiserver.List(ctx, client, apiserver.Pods("kube-system"), apiserver.Selector{Labels: "component=kube-apiserver"}, func(pod *corev1.Pod) {
			if host, port, _ := net.SplitHostPort(pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"]); host == addresses[pod.Spec.NodeName] {
				apiPorts[pod.Spec.NodeName] = port
			}
		})
	}
	for i, name := range names {
		if !options.nodes.all && slices.Contains(names[:i], name) {
			continue
		}
		args := []string{"snapshot", "--file=-", "--timeout=" + options.Timeout.String()}
		for _, peer := range remote.Peers(name[strings.LastIndexByte(name, '@')+1:], nodes, apiPorts) {
			args = append(args, "--peer="+peer)
		}
		targets = append(targets, remote.Target{Name: name, Address: addresses[name], Args: args})
	}
	return targets
}
