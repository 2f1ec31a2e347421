package release

import (
	"strings"
	"sync"

	"kdoctor/internal/facts"
)

// FlagRemovedIn returns the minor release that removed a flag, or 0.
func FlagRemovedIn(program, flag string) int { return removedFlags()[program][flag] }

// FlagHadEffect reports whether a removed flag still did something in its last release, so that leaving it out changes that.
func FlagHadEffect(flag string) bool {
	return flag == "register-schedulable" || strings.HasPrefix(flag, "volume-host-")
}

// EtcdLacksFlag reports whether a release of etcd, such as 3.7.0, has dropped a flag. From 3.7 none is experimental;
// each has a successor. Source: server/embed/config.go in etcd-io/etcd.
func EtcdLacksFlag(version, flag string) bool {
	const withoutExperiments = 7
	return Major(version) == 3 && Minor(version) >= withoutExperiments && strings.HasPrefix(flag, "experimental-")
}

// removedFlags has, by program and flag, the release that removed it. The source is that release's CHANGELOG.
var removedFlags = sync.OnceValue(func() map[string]map[string]int {
	return map[string]map[string]int{
		facts.KubeletName: {
			"allow-privileged":                       15,
			"network-plugin":                         24,
			"network-plugin-mtu":                     24,
			"cni-bin-dir":                            24,
			"cni-conf-dir":                           24,
			"cni-cache-dir":                          24,
			"docker-endpoint":                        24,
			"image-pull-progress-deadline":           24,
			"experimental-dockershim-root-directory": 24,
			"dynamic-config-dir":                     24,
			"non-masquerade-cidr":                    24,
			"logtostderr":                            26,
			"alsologtostderr":                        26,
			"log-dir":                                26,
			"log-file":                               26,
			"container-runtime":                      27,
			"master-service-namespace":               27,
			"azure-container-registry-config":        30,
			"keep-terminated-pod-volumes":            31,
			"iptables-masquerade-bit":                31,
			"iptables-drop-bit":                      31,
			"cloud-config":                           34,
			"register-schedulable":                   34,
			"pod-infra-container-image":              35,
			"application-metrics-count-limit":        37,
			"boot-id-file":                           37,
			"container-hints":                        37,
			"containerd":                             37,
			"containerd-namespace":                   37,
			"enable-load-reader":                     37,
			"event-storage-age-limit":                37,
			"event-storage-event-limit":              37,
			"global-housekeeping-interval":           37,
			"log-cadvisor-usage":                     37,
			"machine-id-file":                        37,
			"storage-driver-user":                    37,
			"storage-driver-password":                37,
			"storage-driver-host":                    37,
			"storage-driver-db":                      37,
			"storage-driver-table":                   37,
			"storage-driver-secure":                  37,
			"storage-driver-buffer-duration":         37,
		},
		facts.APIServer: {
			"insecure-port":                 24,
			"insecure-bind-address":         24,
			"port":                          24,
			"address":                       24,
			"enable-swagger-ui":             24,
			"target-ram-mb":                 24,
			"service-account-api-audiences": 25,
			"logtostderr":                   26,
			"alsologtostderr":               26,
			"log-dir":                       26,
			"log-file":                      26,
			"master-service-namespace":      27,
			"cloud-provider":                33,
			"cloud-config":                  33,
		},
		facts.ControllerManager: {
			"port":                                  24,
			"address":                               24,
			"experimental-cluster-signing-duration": 25,
			"logtostderr":                           26,
			"alsologtostderr":                       26,
			"log-dir":                               26,
			"log-file":                              26,
			"pod-eviction-timeout":                  27,
			"enable-taint-manager":                  27,
			"horizontal-pod-autoscaler-upscale-delay":   31,
			"horizontal-pod-autoscaler-downscale-delay": 31,
			"volume-host-cidr-denylist":                 31,
			"volume-host-allow-local-loopback":          31,
			"concurrent-service-syncs":                  37,
		},
		facts.Scheduler: {
			"port":            24,
			"address":         24,
			"logtostderr":     26,
			"alsologtostderr": 26,
			"log-dir":         26,
			"log-file":        26,
		},
	}
})
