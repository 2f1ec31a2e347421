package api

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/task"
)

// fromCache spares etcd a read. It suits only what rarely changes, since the cache may lag.
const fromCache = "?resourceVersion=0"

// Scope says which part of a cluster to read.
type Scope struct {
	Taken     time.Time
	Node      string // the machine that kdoctor runs on, if it is a node
	Serving   bool   // its kubelet asks the cluster for a serving certificate
	PodsOnly  bool   // only what explains stuck pods
	AllPods   bool   // also users' pods that crash on other nodes
	Namespace string // limits AllPods
	Pod       string // one pod in Namespace, in any state
}

// Collect reads the cluster. What cannot be read carries its reason.
func (c *Client) Collect(ctx context.Context, scope Scope) facts.Cluster {
	cluster := facts.Cluster{Access: facts.Known(c.Access), ServerTime: scope.Taken.Add(c.clockLead)}
	var group, basics task.Group
	version := sync.OnceValue(func() string { return c.version(ctx) })
	group.Go(func() { cluster.Version = version() })
	workloads := sync.OnceValue(func() facts.Fact[[]facts.Workload] { return c.workloads(ctx) })
	group.Go(func() { cluster.Workloads = workloads() })
	group.Go(func() { cluster.Leases = c.leases(ctx) })
	if !scope.PodsOnly {
		group.Go(func() { cluster.Permissions = c.permissions(ctx, version) })
		group.Go(func() { cluster.Settings = c.settings(ctx, workloads) })
		group.Go(func() {
			if cluster.DNSService = c.serviceAddresses(ctx, "kube-system", "kube-dns"); cluster.DNSService.State == facts.Absent {
				cluster.DNSService = c.serviceAddresses(ctx, "kube-system", "coredns") // kubespray's name
			}
		})
		group.Go(func() { cluster.APIAddresses = c.serviceAddresses(ctx, "default", "kubernetes").Value })
	}
	if scope.Serving {
		group.Go(func() { cluster.ServingRequests = c.servingRequests(ctx, scope.Node) })
	}
	basics.Go(func() { cluster.Nodes = c.Nodes(ctx, scope.Node) })
	cluster.Pods, cluster.Scheduling.Placed = c.pods(ctx, scope, workloads)
	basics.Wait()
	if len(cluster.Nodes.Value) == 1 && !scope.PodsOnly {
		group.Go(func() { cluster.LoadBalancers = c.loadBalancers(ctx) })
	}
	if slices.ContainsFunc(cluster.Pods.Value, func(pod corev1.Pod) bool { return facts.Stuck(&pod) }) {
		group.Go(func() { cluster.Events = c.events(ctx, scope, cluster.Pods.Value) })
		group.Go(func() { cluster.Logs = c.crashLogs(ctx, cluster.Pods.Value) })
		group.Go(func() { cluster.PullSecrets = c.pullSecrets(ctx, cluster.Pods.Value) })
		c.scheduling(ctx, &cluster.Scheduling, cluster.Pods.Value)
	}
	group.Wait()
	return cluster
}

func (c *Client) version(ctx context.Context) string {
	var version struct{ GitVersion string }
	if c.Get(ctx, "/version", &version) != nil {
		return ""
	}
	return redact.Line(version.GitVersion)
}

// Nodes lists the nodes. A kubelet's credentials are used only for its own.
func (c *Client) Nodes(ctx context.Context, own string) facts.Fact[[]corev1.Node] {
	var nodes []corev1.Node
	path := "/api/v1/nodes"
	if c.Access.KubeletCredentials {
		path += "?fieldSelector=metadata.name=" + own
	}
	err := List(ctx, c, path, func(page *corev1.NodeList) {
		for i := range page.Items {
			nodes = append(nodes, trimNode(&page.Items[i]))
		}
	})
	return factOf(nodes, err)
}

func (c *Client) workloads(ctx context.Context) facts.Fact[[]facts.Workload] {
	var sets, deployments []facts.Workload
	var deploymentErr error
	var group task.Group
	group.Go(func() {
		deploymentErr = List(ctx, c, "/apis/apps/v1/namespaces/kube-system/deployments", func(page *appsv1.DeploymentList) {
			for _, d := range page.Items {
				workload := facts.Workload{Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, Created: d.CreationTimestamp.UTC(), Ready: int(d.Status.ReadyReplicas)}
				if d.Spec.Replicas != nil {
					workload.Desired = int(*d.Spec.Replicas)
				}
				for _, condition := range d.Status.Conditions {
					if condition.Type == appsv1.DeploymentReplicaFailure {
						workload.Failure = redact.Line(condition.Message)
					}
				}
				deployments = append(deployments, workload)
			}
		})
	})
	err := List(ctx, c, "/apis/apps/v1/daemonsets", func(page *appsv1.DaemonSetList) {
		for _, d := range page.Items {
			sets = append(sets, facts.Workload{
				Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name, Created: d.CreationTimestamp.UTC(),
				Desired: int(d.Status.DesiredNumberScheduled), Ready: int(d.Status.NumberReady),
			})
		}
	})
	if group.Wait(); err == nil {
		err = deploymentErr
	}
	return factOf(append(sets, deployments...), err)
}

func (c *Client) leases(ctx context.Context) facts.Fact[[]facts.Lease] {
	var leases []facts.Lease
	err := List(ctx, c, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", func(page *coordinationv1.LeaseList) {
		for _, item := range page.Items {
			lease, spec := facts.Lease{Name: item.Name}, item.Spec
			if spec.HolderIdentity != nil && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
				lease.Holder, lease.Renewed, lease.Seconds = redact.Line(*spec.HolderIdentity), spec.RenewTime.UTC(), int(*spec.LeaseDurationSeconds)
			}
			if !strings.HasPrefix(item.Name, "apiserver-") {
				leases = append(leases, lease)
			}
		}
	})
	return factOf(leases, err)
}

func (c *Client) serviceAddresses(ctx context.Context, namespace, name string) facts.Fact[[]string] {
	var service corev1.Service
	err := c.Get(ctx, "/api/v1/namespaces/"+namespace+"/services/"+name+fromCache, &service)
	return factOf(service.Spec.ClusterIPs, err)
}

func (c *Client) loadBalancers(ctx context.Context) []string {
	var names []string
	// Without the list there is merely one hint less.
	_ = List(ctx, c, "/api/v1/services", func(page *corev1.ServiceList) {
		for _, service := range page.Items {
			if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
				names = append(names, service.Namespace+"/"+service.Name)
			}
		}
	})
	return names
}

func (c *Client) servingRequests(ctx context.Context, node string) facts.Fact[[]string] {
	var pending []string
	path := "/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector=spec.signerName=" + certificatesv1.KubeletServingSignerName
	err := List(ctx, c, path, func(page *certificatesv1.CertificateSigningRequestList) {
		slices.SortFunc(page.Items, func(a, b certificatesv1.CertificateSigningRequest) int {
			return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
		})
		for _, request := range page.Items {
			if request.Spec.Username != "system:node:"+node {
				continue
			}
			if pending = append(pending, request.Name); len(request.Status.Conditions) > 0 {
				pending = nil // the kubelet waits only for its latest request
			}
		}
	})
	return factOf(pending, err)
}
