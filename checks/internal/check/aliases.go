package check

// An alias is a key that links a symptom to one kind of finding of another check, whatever its subject.
// The cause declares it with WithAliases, and the symptom names it in finding.About.
// Aliases are never shown or stored. Their prefix keeps them apart from subjects, such as node names.
const (
	// AliasNoCNIPlugin marks the cni.config finding that the whole cluster has no CNI plugin.
	AliasNoCNIPlugin = "alias:no-cni-plugin"
	// AliasEveryNode marks the cni.pods finding about a CNI plugin that has a pod on no node.
	AliasEveryNode = "alias:every-node"
	// AliasFromPods marks a firewall.ports finding that also blocks traffic from pods.
	AliasFromPods = "alias:from-pods"
	// AliasInitBeforeKubelet marks the init.phases finding that kubeadm stopped before it started the kubelet.
	AliasInitBeforeKubelet = "alias:init-before-kubelet"
	// AliasNoResolvConf marks the finding that the kubelet's resolvConf file is missing, so that no pod can start.
	AliasNoResolvConf = "alias:no-resolv-conf"
	// AliasServiceAccountTokens marks the pki.key finding that makes every service account token invalid.
	AliasServiceAccountTokens = "alias:service-account-tokens"
	// AliasUnregistered marks the node.ready finding that this machine has no Node object.
	AliasUnregistered = "alias:unregistered"
	// AliasRemoteAPIServer marks a finding whose cause may be on a control plane that was not examined.
	AliasRemoteAPIServer = "alias:remote-api-server"
	// AliasOtherPort marks the finding that the API server has moved to a port that its clients do not use.
	AliasOtherPort = "alias:other-port"
)

// SubjectKubeadmDropIn is the subject of the kubelet.flags finding about a kubelet without kubeadm's drop-in.
// Other checks refer to it like an alias, but users can name it in /etc/kdoctor.yaml, so it must not change.
const SubjectKubeadmDropIn = "kubeadm's drop-in"

// UnreachableNodeAlias marks the node.ready finding that a node's kubelet has stopped posting its status.
func UnreachableNodeAlias(node string) string { return "alias:unreachable:" + node }

// DialedServerAlias marks the api.reachable finding that the API server at that URL could not be read.
func DialedServerAlias(server string) string { return "alias:dialed:" + server }
