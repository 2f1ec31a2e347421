# shellcheck shell=bash disable=SC2034
# The lab's addresses. A profile may change these lists, which have one entry for each IP family.

families=(4)
pod_subnets=(10.244.0.0/16)
service_subnets=(10.96.0.0/12)
cluster_dns=10.96.0.10

# address FAMILY NODE|gateway
address() {
  local n=1
  [[ $2 == gateway ]] || n=$(number "$2")
  if (($1 == 4)); then echo "192.0.2.$n"; else echo "2001:db8::$n"; fi
}
family_of() { if [[ $1 == *:* ]]; then echo 6; else echo 4; fi; }
with_port() { if [[ $1 == *:* ]]; then echo "[$1]:$2"; else echo "$1:$2"; fi; }
commas() { local IFS=, && echo "$*"; }
has_ipv6() { [[ ${families[*]} == *6* ]]; }

# add_addresses NAMESPACE LINK NODE|gateway
add_addresses() {
  local family
  for family in "${families[@]}"; do
    if ((family == 4)); then
      ip -n "$1" addr add "$(address 4 "$3")/24" dev "$2"
    else
      ip -n "$1" addr add "$(address 6 "$3")/64" dev "$2" nodad
    fi
  done
}

# configure_ipv6 NODE does what the guide to dual-stack kubeadm asks of a node.
configure_ipv6() {
  local family addresses=()
  cmd_exec "$1" test -e /etc/sysctl.d/k8s-ipv6.conf && return
  for family in "${families[@]}"; do addresses+=("$(address "$family" "$1")"); done
  cmd_exec "$1" bash -ec "
    echo 'net.ipv6.conf.all.forwarding = 1' >/etc/sysctl.d/k8s-ipv6.conf
    sysctl -qp /etc/sysctl.d/k8s-ipv6.conf
    echo 'KUBELET_EXTRA_ARGS=--node-ip=$(commas "${addresses[@]}")' >/etc/default/kubelet
    echo 'nameserver $gateway' >/etc/resolv.conf
    sed -i 's#^networking: .*#networking: {podSubnet: \"$(commas "${pod_subnets[@]}")\", serviceSubnet: \"$(commas "${service_subnets[@]}")\"}#' /lab/kubeadm.yaml"
}
