package release

import (
	"sync"

	"kdoctor/internal/facts"
)

// FlagRemovedIn returns the minor release that removed a flag which can simply be left out, or 0.
func FlagRemovedIn(program, flag string) int { return removedFlags()[program][flag] }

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
			"pod-infra-container-image":              35,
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
