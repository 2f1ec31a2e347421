// Package grace is the one table of grace periods: how long after an event a failure is still normal.
// Within its period a finding is marked with StartingIf, and is a warning unless a lasting cause explains it.
package grace

import "time"

// A machine or a daemon has just started.
const (
	Boot             = 90 * time.Second // systemd, the runtime, the kubelet and the static pods start one after another
	DaemonStart      = 90 * time.Second // the kubelet, the runtime or the API server started, and all pods depend on it
	CRIListen        = 10 * time.Second // the runtime is active before its CRI service listens
	CNIReload        = 2 * time.Second  // the runtime loads a CNI configuration, after a change or its own start
	KubeletHealth    = 30 * time.Second // the kubelet is active before /healthz answers
	KubeletReconnect = 30 * time.Second // systemd restarts a kubelet that exited while the runtime was down
	KubeletCrashLoop = 45 * time.Second // a kubelet that runs now, but exited this recently, is still crash-looping
)

// A static pod has just started or changed.
const (
	ManifestChange    = 45 * time.Second // the kubelet rereads manifests every 20 seconds, and then replaces the pod
	ContainerHealth   = 45 * time.Second // a new container has yet to pass its health check
	ContainerRestart  = 45 * time.Second // the kubelet restarts a container that had worked, after a back-off
	Reload            = 15 * time.Second // a component has just been restarted to read its changed files
	APIServerListen   = 30 * time.Second // the API server waits for etcd before it serves
	RBACBootstrap     = 10 * time.Second // the API server serves before it has loaded its roles and bindings
	LeaderElection    = 45 * time.Second // the lease of the previous leader has to expire
	DependencyRestart = 90 * time.Second // a component recovers from the restart of one that it depends on
	ControllerStart   = 45 * time.Second // the controller-manager wins its lease before it creates pods
)

// A node has just joined or changed its state.
const (
	NodeRegistration  = 30 * time.Second // the kubelet retries its registration with a back-off
	NodeJoin          = 90 * time.Second // the CNI plugin's agent is pulled and started on a new node
	PodCIDRAssignment = 30 * time.Second // the controller-manager gives a new node its pod CIDR
	NodeNotReady      = 15 * time.Second // a restarted kubelet reports NotReady until it has heard from the runtime
	NodeReady         = 45 * time.Second // the pods that waited for a node start once it is Ready
	TaintRemoval      = 45 * time.Second // the controller-manager follows a node's conditions with its taints
	Reschedule        = 30 * time.Second // the scheduler tries a pod again after a node has changed
)

// A pod or a workload is new.
const (
	NewWorkload    = 90 * time.Second // its pods are created, scheduled and pulled
	FirstStatus    = 15 * time.Second // until its controller has seen it, a DaemonSet wants no pod
	PodStart       = 90 * time.Second // a pod is pulled, started and probed
	FirstSandbox   = 15 * time.Second // the first try may come before the CNI plugin's agent is ready
	SandboxRetry   = 30 * time.Second // the kubelet retries a failed sandbox sooner, so an older event is stale
	FirstCrash     = 15 * time.Second // a container may exit once while what it needs comes up
	KubeProxySync  = 30 * time.Second // kube-proxy lists Services before it writes its rules
	PodTermination = 45 * time.Second // around its deletionTimestamp, a pod stops and its Service lets go of it
	EndpointUpdate = 15 * time.Second // a pod is Ready before its Service leads to it
)

// An extension of the API server is new, or has just refused something.
const (
	NewWebhook   = 15 * time.Second // its Service, its pods and its caBundle are created around the same time
	APIDiscovery = 15 * time.Second // the API server tries an APIService again soon after one failure
	FirstRefusal = 10 * time.Second // the object that a pod needs is created, or the pod that it replaces goes
)
