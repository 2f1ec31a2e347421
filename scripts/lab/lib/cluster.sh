# shellcheck shell=bash
# The cluster: init, join, pod network and health.

# Before 1.31 kubeadm's preflight needs crictl, which neither Debian nor conda-forge packages.
preflight=--ignore-preflight-errors=SystemVerification
(($(cut -d. -f2 <<<"$version") >= 31)) || preflight=--skip-phases=preflight

join_flags=() # a profile may add to them

kube() { cmd_exec cp1 kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }

cmd_init() {
  cmd_images cp1
  fill_registry
  run_profiles init
  cmd_exec cp1 kubeadm init --config /lab/kubeadm.yaml "$preflight" "$@"
  # The packaged CoreDNS 1.8 predates the cache plugin's `disable` option.
  kube -n kube-system get configmap coredns -o yaml | sed '/disable \(success\|denial\)/d' | kube replace -f -
}
cmd_join() {
  local join
  read -ra join <<<"$(cmd_exec cp1 kubeadm token create --print-join-command)"
  if [[ $1 == cp* ]]; then
    cmd_images "$1"
    cmd_exec cp1 bash -c 'tar -cP /etc/kubernetes/pki/{{,etcd/,front-proxy-}ca.*,sa.*}' | cmd_exec "$1" tar -xP
    join+=(--control-plane)
  fi
  cmd_exec "$1" "${join[@]}" "$preflight" "${join_flags[@]}"
}

cmd_cni() {
  local cidrs subnet peer
  retry 60 pod_cidr "$1"
  read -ra cidrs <<<"$(pod_cidrs "$1")"
  cmd_exec "$1" mkdir -p /etc/cni/net.d
  cmd_exec "$1" sh -c "sed '$(ipam_edit "${cidrs[@]}")' /lab/bridge.conflist >/etc/cni/net.d/10-bridge.conflist"
  for subnet in "${pod_subnets[@]}"; do masquerade "$1" "$subnet"; done
  for peer in $(nodes); do
    [[ $peer == "$1" || -z $(pod_cidr "$peer") ]] && continue
    route_pods "$1" "$peer"
    route_pods "$peer" "$1"
  done
}
ipam_edit() {
  if (($# == 1)); then
    echo "s#@SUBNET@#$1#"
  else
    echo "s#\"subnet\": \"@SUBNET@\"#\"ranges\": [[{\"subnet\": \"$1\"}], [{\"subnet\": \"$2\"}]]#"
  fi
}
# As flannel does it: pods keep their own address only toward other pods.
masquerade() {
  local program=iptables rule=(POSTROUTING -s "$2" ! -d "$2" -j MASQUERADE)
  (($(family_of "$2") == 4)) || program=ip6tables
  cmd_exec "$1" $program -t nat -C "${rule[@]}" 2>/dev/null || cmd_exec "$1" $program -t nat -A "${rule[@]}"
}
route_pods() { # FROM TO
  local cidr
  for cidr in $(pod_cidrs "$2"); do ip -n "$prefix-$1" route replace "$cidr" via "$(address "$(family_of "$cidr")" "$2")"; done
}
pod_cidrs() { kube get node "$1" -o jsonpath='{.spec.podCIDRs[*]}'; }
pod_cidr() { kube get node "$1" -o jsonpath='{.spec.podCIDR}' 2>/dev/null | grep .; }

cmd_ready() { retry "${1:-120}" healthy; }
healthy() {
  kube get nodes,pods -A -o json | cmd_exec cp1 jq -e \
    '[.items[] | any(.status.conditions[]?; .type == "Ready" and .status == "True")] | all' && dns_answers
}
dns_answers() { cmd_exec cp1 timeout 2 busybox nslookup "-type=$(record_type)" kubernetes.default.svc.cluster.local "$cluster_dns"; }
record_type() { if ((families[0] == 4)); then echo a; else echo aaaa; fi; }
coredns_placed() { [[ $(kube -n kube-system get pods -l k8s-app=kube-dns -o jsonpath='{.items[*].spec.nodeName}') == 'cp1 cp1' ]]; }

set_endpoint() { cmd_exec cp1 sed -i "/^kind: ClusterConfiguration/a controlPlaneEndpoint: $1" /lab/kubeadm.yaml; }
share_endpoint() {
  cmd_start balancer
  set_endpoint "$gateway:6443"
}

cmd_up() {
  local node
  cmd_build
  cmd_down
  cmd_boot cp1
  if [[ $* == *cp* ]]; then share_endpoint; fi
  cmd_init >/dev/null
  cmd_cni cp1
  for node in "$@"; do
    cmd_boot "$node"
    cmd_join "$node" >/dev/null
  done
  # The others get their CNI plugin last, so that CoreDNS always starts out on cp1.
  retry 120 coredns_placed
  for node in "$@"; do cmd_cni "$node"; done
  run_profiles up
  cmd_ready
  remember "$@"
}
