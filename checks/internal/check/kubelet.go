package check

// NoArguments is the subject of the finding about a kubelet without kubeadm's drop-in.
const NoArguments = "kubeadm's drop-in"
