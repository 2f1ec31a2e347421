# shellcheck shell=bash
# kube-proxy in nftables mode.

nftables_init() { cmd_exec cp1 sed -i '/^kind: KubeProxyConfiguration/a mode: nftables' /lab/kubeadm.yaml; }
