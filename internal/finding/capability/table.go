package capability

import (
	"slices"

	"kdoctor/internal/facts"
)

// Same is the name of a needed capability that has the name of the one which needs it.
const Same = "NAME"

// EveryNode is the name of the CNIAgent that is broken when no node has one.
const EveryNode = "every node"

// Reviews is the name under which Admission covers the reviews of access and tokens, which are posts too.
const Reviews = "reviews"

// The machine.
const (
	Collection     Kind = "Collection"
	Clock          Kind = "Clock"
	DiskSpace      Kind = "DiskSpace"
	Memory         Kind = "Memory"
	Route          Kind = "Route"
	Address        Kind = "Address"
	OpenPort       Kind = "OpenPort"
	FreePort       Kind = "FreePort"
	Resolved       Kind = "Resolved"
	NameResolution Kind = "NameResolution"
	Registry       Kind = "Registry"
	Image          Kind = "Image"
	NamedThings    Kind = "NamedThings"
)

// The control plane and its clients.
const (
	Bootstrap    Kind = "Bootstrap"
	NodeIdentity Kind = "NodeIdentity"
	ClusterData  Kind = "ClusterData"
	InitFinished Kind = "InitFinished"
	Manifest     Kind = "Manifest"
	Certificates Kind = "Certificates"
	Kubeconfig   Kind = "Kubeconfig"
	Reloaded     Kind = "Reloaded"
	Inputs       Kind = "Inputs"
	Running      Kind = "Running"
	Storage      Kind = "Storage"
	ServerName   Kind = "ServerName"
	APIPort      Kind = "APIPort"
	Endpoint     Kind = "Endpoint"
	APIAccess    Kind = "APIAccess"
	APIRead      Kind = "APIRead"
	Admission    Kind = "Admission"
	Permissions  Kind = "Permissions"
	Tokens       Kind = "Tokens"
	Leadership   Kind = "Leadership"
)

// The runtime, the kubelet and the Node.
const (
	RuntimeStartup    Kind = "RuntimeStartup"
	Runtime           Kind = "Runtime"
	CgroupDriver      Kind = "CgroupDriver"
	KubeadmFlags      Kind = "KubeadmFlags"
	KubeletStartup    Kind = "KubeletStartup"
	Kubelet           Kind = "Kubelet"
	ManifestDirectory Kind = "ManifestDirectory"
	NodeStatus        Kind = "NodeStatus"
	NodeIP            Kind = "NodeIP"
	KubeletServer     Kind = "KubeletServer"
	KubeletClient     Kind = "KubeletClient"
	Registered        Kind = "Registered"
	Heartbeat         Kind = "Heartbeat"
	NodeReady         Kind = "NodeReady"
	Schedulable       Kind = "Schedulable"
	PodCreation       Kind = "PodCreation"
	Sandboxes         Kind = "Sandboxes"
)

// The pod network.
const (
	PodCIDR        Kind = "PodCIDR"
	CNIInstalled   Kind = "CNIInstalled"
	CNIAgent       Kind = "CNIAgent"
	NetworkReady   Kind = "NetworkReady"
	PodNetwork     Kind = "PodNetwork"
	ServiceProxy   Kind = "ServiceProxy"
	ServiceRouting Kind = "ServiceRouting"
	Forwarding     Kind = "Forwarding"
	PodPackets     Kind = "PodPackets"
	PodLinks       Kind = "PodLinks"
	PodNameserver  Kind = "PodNameserver"
	PodTraffic     Kind = "PodTraffic"
	PodResolver    Kind = "PodResolver"
	ClusterDNS     Kind = "ClusterDNS"
)

// Table lists the capabilities, each after those that it needs.
func Table() []Definition {
	return slices.Concat(machine(), controlPlane(), node(), podNetwork())
}

func needs(specs ...Spec) []Capability {
	var list []Capability
	for _, spec := range specs {
		list = append(list, spec.Capability())
	}
	return list
}

func machine() []Definition {
	return []Definition{
		{Kind: Collection, Meaning: "kdoctor has the rights and the time to read the machine"},
		{Kind: Clock, Meaning: "the clock is right", Signs: []string{"not yet valid"}},
		{Kind: DiskSpace, Meaning: "the disks have room", Signs: []string{"no space left", "disk quota"}},
		{Kind: Memory, Meaning: "the machine has enough memory", Signs: []string{"out of memory", "allocate memory"}},
		{Kind: Route, Meaning: "the machine has the routes that it needs", Signs: []string{"route", "unreachable"}},
		{Kind: Address, Meaning: "the machine has the address NAME", Signs: []string{"cannot assign requested address"}},
		{Kind: OpenPort, Meaning: "the firewall lets port NAME through", Signs: NoAnswerErrors()},
		{Kind: FreePort, Meaning: "no other program holds the port of NAME", Signs: []string{"address already in use"}},
		{Kind: Resolved, Meaning: "systemd-resolved runs, if /etc/resolv.conf leads to it", Signs: []string{"lookup", "resolv.conf"}},
		{Kind: NameResolution, Meaning: "the machine can look up NAME", Signs: []string{"lookup", "nameserver", "plugin/loop"}},
		{Kind: Registry, Meaning: "the registry NAME answers", Needs: needs(NameResolution.Of(Same))},
		{Kind: NamedThings, Meaning: "all is well with what the errors of the program NAME name", Signs: AnyError()},
		{Kind: Image, Meaning: "the image NAME, or that of the component NAME, is there or can be pulled"},
	}
}

func controlPlane() []Definition {
	return []Definition{
		{Kind: Bootstrap, Meaning: "kubeadm has given the kubelet its files", Signs: []string{"no such file"}},
		{Kind: NodeIdentity, Meaning: "the kubelet has been issued its client certificate, in the file NAME"},
		{Kind: ClusterData, Meaning: "etcd runs on the data that the cluster has written"},
		{Kind: InitFinished, Meaning: "kubeadm init has run all its phases", Needs: needs(ClusterData)},
		{Kind: Manifest, Meaning: "the kubelet runs the intended manifest of NAME"},
		{
			Kind:    Certificates,
			Meaning: "the certificates and keys of NAME are valid",
			Signs:   []string{"x509", "tls", "certificate", "private key", "pem ", ".crt", ".key", ".pem"},
		},
		{
			Kind:    Kubeconfig,
			Meaning: "the kubeconfig of NAME can be loaded",
			Signs:   []string{"kubeconfig", ".conf", "invalid configuration", "no configuration has been provided"},
		},
		{Kind: Reloaded, Meaning: "NAME was restarted after its files changed"},
		{
			Kind:    Inputs,
			Meaning: "the static pod NAME can use the files, flags and addresses that it is given",
			Needs:   needs(Manifest.Of(Same), Certificates.Of(Same), Kubeconfig.Of(Same), Reloaded.Of(Same), FreePort.Of(Same)),
		},
		{Kind: Running, Meaning: "the static pod NAME runs and is ready", Needs: needs(Inputs.Of(Same)), Signs: ConnectionErrors()},
		{Kind: Storage, Meaning: "etcd serves the cluster's data", Signs: append(ConnectionErrors(), "etcd")},
		{
			Kind:    ServerName,
			Meaning: "the API server can be used under the name or address NAME",
			Needs:   needs(Address.Of(Same)),
			Signs:   []string{"x509"},
		},
		{Kind: APIPort, Meaning: "the API server listens on the port that its clients use", Signs: NoAnswerErrors()},
		{Kind: Endpoint, Meaning: "the load balancer or virtual IP at NAME reaches an API server", Signs: NoAnswerErrors()},
		{
			Kind:    APIAccess,
			Meaning: "the client NAME can log in to the API server",
			Needs:   needs(Certificates.Of(Same), Kubeconfig.Of(Same), Reloaded.Of(Same), NodeIdentity.Of(Same), ClusterData),
			Signs:   append(ConnectionErrors(), "bootstrap", "certificate signing request"),
		},
		{Kind: APIRead, Meaning: "kdoctor can read the cluster"},
		{Kind: Admission, Meaning: "admission lets the resource NAME, such as leases, be written", Signs: []string{"webhook", "admission"}},
		{
			Kind:    Permissions,
			Meaning: "RBAC grants NAME what it needs",
			Needs:   needs(ClusterData),
			Signs:   []string{"is forbidden", "election lost"},
		},
		{Kind: Tokens, Meaning: "service account tokens are accepted", Signs: []string{"unauthorized", "provide credentials"}},
		{
			Kind:    Leadership,
			Meaning: "the scheduler or controller-manager NAME does its work",
			Needs:   needs(Running.Of(Same), APIAccess.Of(Same), Permissions.Of(Same)),
		},
	}
}

func node() []Definition {
	const kubelet = facts.KubeletName
	return []Definition{
		{Kind: RuntimeStartup, Meaning: "the container runtime can start"},
		{Kind: Runtime, Meaning: "the container runtime answers over CRI", Signs: []string{"runtime", "cri ", ".sock"}},
		{Kind: CgroupDriver, Meaning: "the kubelet and the runtime use the same cgroup driver", Signs: []string{"cgroup"}},
		{Kind: KubeadmFlags, Meaning: "the kubelet is started with kubeadm's flags"},
		{
			Kind:    KubeletStartup,
			Meaning: "the kubelet can start",
			Needs:   needs(Runtime, Certificates.Of(kubelet), Kubeconfig.Of(kubelet), FreePort.Of(kubelet), Clock.Of(kubelet)),
		},
		{Kind: Kubelet, Meaning: "the kubelet runs"},
		{Kind: ManifestDirectory, Meaning: "the kubelet reads the directory of the manifests"},
		{
			Kind:    NodeStatus,
			Meaning: "the kubelet reports its Node and runs the pods that are bound to it",
			Needs:   needs(Kubelet, Runtime, KubeadmFlags, APIAccess.Of(kubelet)),
		},
		{Kind: NodeIP, Meaning: "the Node reports its own address NAME"},
		{Kind: KubeletServer, Meaning: "the kubelet serves kubectl logs and exec to the API server"},
		{Kind: KubeletClient, Meaning: "the API server's own settings let it connect to kubelets"},
		{Kind: Registered, Meaning: "the machine has a Node"},
		{Kind: Heartbeat, Meaning: "the kubelet of the Node NAME posts its status"},
		{Kind: NodeReady, Meaning: "the Node NAME is Ready"},
		{Kind: Schedulable, Meaning: "the taint NAME does not keep pods off the nodes"},
		{
			Kind:    PodCreation,
			Meaning: "controllers can create the pods of the workload NAME",
			Needs:   needs(Leadership.Of(facts.ControllerManager), Tokens, Admission.Of("pods"), Registered),
		},
		{
			Kind:    Sandboxes,
			Meaning: "the node can create pod sandboxes",
			Needs:   needs(Kubelet, Runtime, CgroupDriver, DiskSpace, Image.Of(facts.EveryPod)),
		},
	}
}

func podNetwork() []Definition {
	return []Definition{
		{Kind: PodCIDR, Meaning: "the node has a pod CIDR that fits the cluster's", Signs: []string{"cidr", "subnet", "pool"}},
		{Kind: CNIInstalled, Meaning: "the cluster has a CNI plugin"},
		{Kind: CNIAgent, Meaning: "the CNI plugin's pod works on the Node NAME"},
		{Kind: NetworkReady, Meaning: "the runtime has loaded a CNI configuration"},
		{Kind: PodNetwork, Meaning: "the node can set up the network of a pod", Needs: needs(NetworkReady, CNIAgent, PodCIDR)},
		{Kind: ServiceProxy, Meaning: "kube-proxy writes the rules for Services", Signs: NoAnswerErrors()},
		{Kind: ServiceRouting, Meaning: "Service IPs work on the node", Needs: needs(ServiceProxy), Signs: NoAnswerErrors()},
		{Kind: Forwarding, Meaning: "the node's kernel and firewall are set to forward the packets of pods", Signs: NoAnswerErrors()},
		{Kind: PodPackets, Meaning: "the packets that kdoctor sends from a pod arrive", Signs: NoAnswerErrors()},
		{Kind: PodLinks, Meaning: "the network between the nodes carries the packets of pods"},
		{Kind: PodNameserver, Meaning: "pods are given the cluster's DNS as their nameserver"},
		{
			Kind:    PodTraffic,
			Meaning: "packets from pods get through",
			Needs:   needs(Route, Forwarding, PodPackets, ServiceRouting, PodNetwork),
			Signs:   NoAnswerErrors(),
		},
		{
			Kind:    PodResolver,
			Meaning: "the kubelet gives pods a usable resolv.conf",
			Signs:   []string{"plugin/loop", "nameserver", "resolv"},
		},
		{Kind: ClusterDNS, Meaning: "CoreDNS is ready", Signs: []string{"lookup"}},
	}
}
