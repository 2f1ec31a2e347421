package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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

// listTimeout leaves time to list the pods or nodes of a large cluster.
const listTimeout = 2 * time.Minute

type whyOptions struct {
	gather.Options
	pod, namespace, from string
}

// whyResult is the JSON output of why.
type whyResult struct {
	report.Why
	Error string `json:"error,omitempty"`
}

// podSource is where why looks: a snapshot, or the cluster.
type podSource struct {
	cluster   *facts.Cluster
	namespace string                 // of a pod that is named without -n
	node      func() *facts.Snapshot // collects this machine's facts; nil unless kdoctor is root on a node
}

func (a *app) whyCommand() *cobra.Command {
	var options whyOptions
	command := &cobra.Command{
		Use:   "why [POD]",
		Short: "Give every reason why a pod is not running, and what would help",
		Long: `Give every reason why a pod is not running, and the smallest change that helps.
Without a name, explain all stuck pods. It needs only a kubeconfig.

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
				options.Timeout = listTimeout
			}
			return a.why(command.Context(), options)
		},
	}
	a.outputFlag(command, "text", "json", "yaml")
	clusterFlags(command, &options.Options)
	flags := command.Flags()
	flags.Lookup("timeout").DefValue = listTimeout.String()
	flags.StringVarP(&options.namespace, "namespace", "n", "",
		"the pod's `namespace`; without a pod, the only one to look at")
	flags.StringVar(&options.from, "from", "", "use a snapshot `file` instead of the cluster")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show every workload and group of nodes")
	return command
}

func (a *app) why(ctx context.Context, options whyOptions) error {
	if err := validate(&options.Options); err != nil {
		return err
	}
	source, err := readPods(ctx, options)
	if err != nil {
		return err
	}
	access := source.cluster.Access.Value
	result := whyResult{Why: report.Why{
		SchemaVersion: report.SchemaVersion,
		Access:        report.AccessOf(access),
		Cases:         []pods.Diagnosis{},
	}}

	if source.cluster.Pods.OK() {
		diagnoses, err := diagnose(source, options)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(diagnoses, isFailing) {
			a.exit = exitFailed
			addRootCauses(diagnoses, source)
		}
		for _, diagnosis := range diagnoses {
			diagnosis.AddKubectlFlags(options.Credentials.KubectlFlags())
			result.Cases = append(result.Cases, diagnosis)
		}
	} else {
		a.exit = exitUnknown
		reason := cmp.Or(source.cluster.Pods.Error, source.cluster.Access.Error, "the snapshot has no cluster data")
		result.Error = "the pods could not be read: " + reason
		a.say("kdoctor: " + result.Error)
		if a.output == "text" {
			return nil
		}
	}

	if access.KubeletCredentials && options.pod == "" {
		a.say("kdoctor: a kubelet's credentials show only this node's pods")
	}
	if a.output == "text" {
		return a.print(result.Text(a.style()))
	}
	return a.printData(result)
}

// readPods loads the snapshot of --from, or else reads the cluster.
func readPods(ctx context.Context, options whyOptions) (podSource, error) {
	if options.from == "" {
		source := readCluster(ctx, options)
		return source, ctx.Err()
	}
	loaded, err := loadSnapshot(options.from)
	if err != nil {
		return podSource{}, err
	}
	return podSource{
		cluster:   &loaded.Cluster,
		namespace: corev1.NamespaceDefault,
		node:      func() *facts.Snapshot { return loaded },
	}, nil
}

func readCluster(ctx context.Context, options whyOptions) podSource {
	// The long timeout is for the lists. A server that is down must not take as long to notice.
	connectOptions := options.Options
	connectOptions.Timeout = min(options.Timeout, 2*gather.DefaultTimeout)
	client, outcome := gather.Connect(ctx, connectOptions)
	if client == nil {
		return podSource{cluster: &facts.Cluster{Access: facts.Missing[facts.Access](outcome)}}
	}

	scope := apiserver.Scope{
		Taken:     time.Now(),
		Node:      strings.TrimPrefix(client.Access.User, "system:node:"),
		PodsOnly:  true,
		AllPods:   true,
		Namespace: options.namespace,
		Pod:       options.pod,
	}
	if options.pod != "" {
		scope.Namespace = cmp.Or(options.namespace, client.Namespace)
	}
	listCtx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	cluster := kube.Cluster(listCtx, client, scope)

	source := podSource{cluster: &cluster, namespace: client.Namespace}
	if isRootOnNode() {
		nodeOptions := options.Options
		nodeOptions.Timeout = gather.DefaultTimeout
		source.node = func() *facts.Snapshot { return gather.Snapshot(ctx, nodeOptions) }
	}
	return source
}

func isRootOnNode() bool {
	_, err := os.Stat(facts.KubernetesDir + "/kubelet.conf")
	return !errors.Is(err, os.ErrNotExist) && os.Geteuid() == 0
}

// diagnose explains the pod that is named, or else all that are stuck.
func diagnose(source podSource, options whyOptions) ([]pods.Diagnosis, error) {
	if options.pod == "" {
		return diagnoseStuck(source.cluster, options.namespace), nil
	}
	namespace := cmp.Or(options.namespace, source.namespace)
	for i := range source.cluster.Pods.Value {
		pod := &source.cluster.Pods.Value[i]
		if pod.Name == options.pod && pod.Namespace == namespace {
			return []pods.Diagnosis{pods.Diagnose(source.cluster, pod)}, nil
		}
	}
	message := fmt.Sprintf("there is no pod %q in namespace %s", options.pod, namespace)
	if options.from != "" {
		message += " among the stuck and system pods of the snapshot"
	}
	return nil, errors.New(message)
}

// diagnoseStuck explains the stuck pods of a namespace, or of all for "". The most important come first.
func diagnoseStuck(cluster *facts.Cluster, namespace string) []pods.Diagnosis {
	diagnoses := pods.DiagnoseAll(cluster)
	if namespace != "" {
		diagnoses = slices.DeleteFunc(diagnoses, func(d pods.Diagnosis) bool { return d.Owner.Namespace != namespace })
	}
	slices.SortStableFunc(diagnoses, func(a, b pods.Diagnosis) int { return cmp.Compare(importance(b), importance(a)) })
	return diagnoses
}

// importance ranks the cluster's own pods highest, and then the largest workloads.
func importance(d pods.Diagnosis) int {
	if facts.Essential(d.Pod) {
		return math.MaxInt
	}
	return len(d.Pods)
}

func isFailing(d pods.Diagnosis) bool {
	return facts.Stuck(d.Pod) || d.Reason == pods.Terminating || d.Pod.Status.Phase == corev1.PodFailed
}

// addRootCauses runs the node's checks, if there is a node to check, and attaches the findings that explain the pods.
func addRootCauses(diagnoses []pods.Diagnosis, source podSource) {
	if source.node == nil {
		return
	}
	for i, causes := range checks.RootCauses(source.node(), diagnoses) {
		diagnoses[i].CausedBy = causes
	}
}

// podNames is for shell completion, which can do nothing with an error.
func podNames(ctx context.Context, options whyOptions) []string {
	ctx, cancel := context.WithTimeout(ctx, gather.DefaultTimeout)
	defer cancel()
	client, _ := gather.Connect(ctx, options.Options)
	if client == nil {
		return nil
	}
	var names []string
	resource := apiserver.Pods(cmp.Or(options.namespace, client.Namespace))
	_ = apiserver.List(ctx, client, resource, apiserver.Selector{}, func(pod *corev1.Pod) {
		names = append(names, pod.Name)
	})
	return names
}
