package redact

import (
	"strings"
	"sync"
)

// This file is the allow-list. A check that reads a setting whose value is not a boolean, a duration,
// an address or an absolute path needs an entry here.

// harmlessNames are the flags, variables and keys whose values are no secret.
var harmlessNames = nameSet(
	// The control plane.
	`advertise-address bind-address external-hostname master api-audiences authorization-mode anonymous-auth
	enable-admission-plugins disable-admission-plugins admission-control feature-gates runtime-config
	emulated-version etcd-servers etcd-servers-overrides etcd-prefix storage-backend storage-media-type
	kubelet-preferred-address-types endpoint-reconciler-type service-account-issuer service-account-jwks-uri
	service-cluster-ip-range service-node-port-range requestheader-allowed-names requestheader-group-headers
	requestheader-extra-headers-prefix requestheader-username-headers requestheader-uid-headers
	tls-sni-cert-key tls-cipher-suites tls-min-version tls-max-version oidc-issuer-url oidc-username-claim
	oidc-username-prefix oidc-groups-prefix oidc-signing-algs audit-webhook-mode
	oidc-groups-claim audit-log-format audit-log-mode logging-format log-level log-outputs v vmodule profiling
	cluster-cidr cluster-name allocate-node-cidrs cidr-allocator-type controllers cloud-provider
	leader-elect leader-elect-resource-name leader-elect-resource-namespace leader-elect-resource-lock
	kubelet-client-certificate kubelet-client-key kubelet-certificate-authority secure-port`,
	// etcd.
	`name advertise-client-urls initial-advertise-peer-urls listen-client-urls listen-client-http-urls
	listen-peer-urls listen-metrics-urls initial-cluster initial-cluster-state cipher-suites metrics
	auto-compaction-mode auto-compaction-retention`,
	// The kubelet.
	`api-version kind address node-ip hostname-override node-labels register-with-taints register-node
	container-runtime container-runtime-endpoint image-service-endpoint pod-infra-container-image network-plugin
	cgroup-driver cgroup-root runtime-cgroups kubelet-cgroups system-cgroups cluster-dns cluster-domain pod-cidr
	healthz-bind-address healthz-port port max-pods fail-swap-on swap-behavior fail-cgroupv1 hairpin-mode
	protect-kernel-defaults server-tls-bootstrap rotate-certificates rotate-server-certificates
	eviction-hard eviction-soft eviction-soft-grace-period eviction-minimum-reclaim kube-reserved system-reserved
	enforce-node-allocatable reserved-cpus reserved-system-cpus cpu-manager-policy memory-manager-policy
	topology-manager-policy topology-manager-scope allowed-unsafe-sysctls client-ca-file`,
	// kubeadm, kubeconfigs and add-ons.
	`control-plane-endpoint kubernetes-version image-repository cri-socket ignore-preflight-errors
	cert-sans endpoints server
	tls-server-name proxy-url encryption-algorithm mode type forward network ipv6-network namespace interface
	pod-subnet service-subnet dns-domain usages iface image flannel-network flannel-subnet flannel-ipv6-network flannel-ipv6-subnet`,
	// The runtimes.
	`version imports disabled-plugins required-plugins root state snapshotter systemd-cgroup cgroup-manager
	conmon-cgroup runtime-type default-runtime-name default-runtime binary-name sandbox-image pause-image sandbox
	endpoint capabilities`,
	// The host, and systemd.
	`http-proxy https-proxy no-proxy nameserver servers dns swap what`,
)

// harmlessSections hold only harmless keys.
var harmlessSections = nameSet(`net vm kernel fs networking local-api-endpoint feature-gates logging
	eviction-hard eviction-soft eviction-minimum-reclaim kube-reserved system-reserved`)

// harmlessYAMLKeys are harmless in a pod, a kubeconfig or a role. As flags they are not: --user may have a password.
var harmlessYAMLKeys = nameSet(`user cluster current-context component tier k8s-app app image-pull-policy
	restart-policy dns-policy priority-class-name priority scheme host protocol cpu memory operator effect
	verbs resources resource-names api-group api-groups non-resource-urls kubernetes.io/bootstrapping`)

// harmlessUnitKeys are harmless in a systemd unit.
var harmlessUnitKeys = nameSet(`description documentation after before wants requires binds-to part-of wanted-by
	required-by restart restart-sec kill-mode delegate slice tasks-max limit-nofile limit-nproc limit-core
	oom-score-adjust`)

// pathWords end the name of a setting that names a file.
var pathWords = nameSet(`file files cafile certfile keyfile dir dirs directory path paths conf config kubeconfig`)

// measureWords in a name say that its number is no PIN. At its end, they say that even a mistyped value
// is harmless.
var measureWords = nameSet(`port size bytes count max maxage maxbackup maxsize min limit limits threshold percent
	timeout period interval frequency duration seconds sec ttl age qps burst verbosity level mtu score concurrent
	inflight workers replicas pods chance factor uid gid`)

// mountOptions are the options in fstab whose values are harmless, or that have none.
var mountOptions = nameSet(`defaults sw auto noauto nofail pri discard ro rw bind rbind errors noatime nodiratime
	relatime nodev nosuid noexec exec netdev user users uid gid umask fmask dmask mode size subvol compress vers
	nfsvers hard soft credentials x-systemd.automount x-systemd.makefs x-systemd.requires x-systemd.after
	x-systemd.device-timeout comment`)

func nameSet(lists ...string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for name := range strings.FieldsSeq(foldName(strings.Join(lists, " "))) {
			set[name] = true
		}
		return set
	})
}
