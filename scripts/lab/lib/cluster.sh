# shellcheck shell=bash
# The cluster: init, join, pod network and health.

# Before 1.31 kubeadm's preflight needs crictl, which neither Debian nor conda-forge packages.
preflight=--ignore-preflight-errors=SystemVerification
(($(cut -d. -f2 <<<"$version") >= 31)) || preflight=--skip-phases=preflight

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
  cmd_exec "$1" "${join[@]}" "$preflight"
}

cmd_cni() {
  local cidr peer
  retry 60 pod_cidr "$1"
  cidr=$(pod_cidr "$1")
  cmd_exec "$1" sh -c "mkdir -p /etc/cni/net.d; sed 's#@SUBNET@#$cidr#' /lab/bridge.conflist >/etc/cni/net.d/10-bridge.conflist"
  # As flannel does it: pods keep their own address only toward other pods.
  local masquerade=(POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE)
  cmd_exec "$1" iptables -t nat -C "${masquerade[@]}" 2>/dev/null || cmd_exec "$1" iptables -t nat -A "${masquerade[@]}"
  for peer in $(nodes); do
    [[ $peer == "$1" || -z $(pod_cidr "$peer") ]] && continue
    ip -n "$prefix-$1" route replace "$(pod_cidr "$peer")" via "192.0.2.$(number "$peer")"
    ip -n "$prefix-$peer" route replace "$cidr" via "192.0.2.$(number "$1")"
  done
}
pod_cidr() { kube get node "$1" -o jsonpath='{.spec.podCIDR}' 2>/dev/null | grep .; }

cmd_ready() { retry "${1:-120}" healthy; }
healthy() {
  kube get nodes,pods -A -o json | cmd_exec cp1 jq -e \
    '[.items[] | any(.status.conditions[]?; .type == "Ready" and .status == "True")] | all' && dns_answers
}
dns_answers() { cmd_exec cp1 timeout 2 busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.96.0.10; }
coredns_placed() { [[ $(kube -n kube-system get pods -l k8s-app=kube-dns -o jsonpath='{.items[*].spec.nodeName}') == 'cp1 cp1' ]]; }

cmd_up() {
  local node
  cmd_build
  cmd_down
  cmd_boot cp1
  if [[ $* == *cp* ]]; then
    cmd_start balancer
    cmd_exec cp1 sed -i "/^kind: ClusterConfiguration/a controlPlaneEndpoint: $gateway:6443" /lab/kubeadm.yaml
  fi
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
