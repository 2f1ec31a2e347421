package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks"
	"kdoctor/cmd/internal/report"
	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/pods"
	"kdoctor/kube"
)

// whyTimeout leaves time to list the pods of a large cluster.
const whyTimeout = 2 * time.Minute

type whyOptions struct {
	gather.Options
	pod, namespace, from string
}

func (a *app) whyCommand() *cobra.Command {
	var options whyOptions
	command := &cobra.Command{
		Use:   "why [POD]",
		Short: "Give every reason why a pod is not running, and what would help",
		Long: `Give every reason why a pod is not running, and the smallest change that helps.
Without a name, explain all that are stuck. It needs only a kubeconfig.

Exit status: 0 nothing is stuck, 1 something is, 2 wrong usage or no such pod,
3 the cluster could not be read.`,
		Example: "  kdoctor why\n  kdoctor why -n shop web-5d4f8b7c9-x2x7q",
		Args:    cobra.MaximumNArgs(1),
		ValidArgsFunction: func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return podNames(command.Context(), options), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(command *cobra.Command, names []string) error {
			options.pod = strings.TrimPrefix(strings.Join(names, ""), "pod/")
			if !command.Flags().Changed("timeout") {
				options.Timeout = whyTimeout
			}
			return a.why(command.Context(), options)
		},
	}
	a.outputFlag(command, "text", "json", "yaml")
	clusterFlags(command, &options.Options)
	command.Flags().Lookup("timeout").DefValue = whyTimeout.String()
	command.Flags().StringVarP(&options.namespace, "namespace", "n", "", "the pod's `namespace`; without a pod, the only one to look at")
	command.Flags().StringVar(&options.from, "from", "", "use a snapshot `file` instead of the cluster")
	command.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show every workload and group of nodes")
	return command
}

func (a *app) why(ctx context.Context, options whyOptions) error {
	if err := validate(&options.Options); err != nil {
		return err
	}
	cluster, node, err := readPods(ctx, &options)
	if err != nil {
		return err
	}
	result := struct {
		report.Why
		Error string `json:"error,omitempty"`
	}{Why: report.Why{SchemaVersion: report.SchemaVersion, Access: report.AccessOf(cluster.Access.Value), Cases: []pods.Diagnosis{}}}
	switch i := slices.IndexFunc(cluster.Pods.Value, func(p corev1.Pod) bool { return p.Name == options.pod && p.Namespace == options.namespace }); {
	case !cluster.Pods.OK():
		a.exit, result.Error = exitUnknown, "the pods could not be read: "+cmp.Or(cluster.Pods.Error, cluster.Access.Error, "the snapshot has no cluster")
		if a.say("kdoctor: " + result.Error); a.output == "text" {
			return nil
		}
	case options.pod == "":
		result.Cases = append(result.Cases, slices.DeleteFunc(pods.DiagnoseAll(cluster), func(c pods.Diagnosis) bool { return options.namespace != "" && c.Owner.Namespace != options.namespace })...)
		slices.SortStableFunc(result.Cases, func(a, b pods.Diagnosis) int { return weight(b) - weight(a) })
	case i < 0:
		return fmt.Errorf("there is no pod %q in namespace %s%s", options.pod, options.namespace, map[bool]string{true: " among the stuck and system pods of the snapshot"}[options.from != ""])
	default:
		result.Cases = append(result.Cases, pods.Diagnose(cluster, &cluster.Pods.Value[i]))
	}
	if slices.ContainsFunc(result.Cases, func(c pods.Diagnosis) bool {
		return facts.Stuck(c.Pod) || c.Reason == pods.Terminating || c.Pod.Status.Phase == corev1.PodFailed
	}) {
		if a.exit = exitFailed; node != nil {
			for i, causes := range checks.RootCauses(node(), result.Cases) {
				result.Cases[i].CausedBy = causes
			}
		}
	}
	for i := range result.Cases {
		result.Cases[i].AddKubectlFlags(options.Credentials.KubectlFlags())
	}
	if cluster.Access.Value.KubeletCredentials && options.pod == "" {
		a.say("kdoctor: a kubelet's credentials show only this node's pods")
	}
	if a.output == "text" {
		return a.print(result.Text(a.style()))
	}
	return a.printData(result)
}

// weight puts the cluster's own pods first, and then the largest workloads.
func weight(c pods.Diagnosis) int {
	if facts.Essential(c.Pod) {
		return 1 << 30
	}
	return len(c.Pods)
}

// readPods also returns a way to examine this machine, if it is one of the cluster's nodes.
func readPods(ctx context.Context, options *whyOptions) (*facts.Cluster, func() *facts.Snapshot, error) {
	if options.from != "" {
		loaded, err := loadSnapshot(options.from)
		if err != nil {
			return nil, nil, err
		} else if options.pod != "" {
			options.namespace = cmp.Or(options.namespace, "default")
		}
		return &loaded.Cluster, func() *facts.Snapshot { return loaded }, nil
	}
	brief := options.Options
	brief.Timeout = min(brief.Timeout, 2*gather.DefaultTimeout)
	client, outcome := gather.Connect(ctx, brief)
	if client == nil {
		return &facts.Cluster{Access: facts.Missing[facts.Access](outcome)}, nil, ctx.Err()
	}
	if options.pod != "" {
		options.namespace = cmp.Or(options.namespace, client.Namespace)
	}
	limited, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	own, _ := strings.CutPrefix(client.Access.User, "system:node:")
	cluster := kube.Cluster(limited, client, apiserver.Scope{Taken: time.Now(), Node: own, PodsOnly: true, AllPods: true, Namespace: options.namespace, Pod: options.pod})
	if _, err := os.Stat(facts.KubernetesDir + "/kubelet.conf"); errors.Is(err, os.ErrNotExist) || os.Geteuid() != 0 {
		return &cluster, nil, ctx.Err()
	}
	brief.Timeout = gather.DefaultTimeout
	return &cluster, func() *facts.Snapshot { return gather.Snapshot(ctx, brief) }, ctx.Err()
}

func podNames(ctx context.Context, options whyOptions) []string {
	ctx, cancel := context.WithTimeout(ctx, gather.DefaultTimeout)
	defer cancel()
	var names []string
	if client, _ := gather.Connect(ctx, options.Options); client != nil {
		// A shell can do nothing with an error.
		_ = apiserver.List(ctx, client, apiserver.Pods(cmp.Or(options.namespace, client.Namespace)), apiserver.Selector{}, func(pod *corev1.Pod) {
			names = append(names, pod.Name)
		})
	}
	return names
}
