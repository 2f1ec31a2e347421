# shellcheck shell=bash
# Back to the state that `lab up` left, restarting only what a change touched.

flavor=$version/${LAB_CONTAINERD:-debian}

# on_nodes STEP runs a step of node-state on all nodes at the same time.
on_nodes() {
  local node pid pids=() status=0
  for node in $(nodes | grep -v ^etcd); do
    cmd_exec "$node" /lab/node-state "$1" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}

remember() {
  on_nodes save
  [[ ! ${LAB_PROFILE:-} ]] || return 0 # such a cluster is never reset
  retry 60 cmd_exec cp1 /lab/cluster-state save
  echo "$flavor $*" >"$state/up"
}

cmd_reset() {
  local built others node
  [[ -e $state/up ]] || { echo "lab: nothing to reset; run lab up" >&2; return 1; }
  read -r built others <"$state/up"
  [[ $built == "$flavor" ]] || { echo "lab: the running cluster is $built, not $flavor" >&2; return 1; }
  reset_gateway
  for node in $(nodes); do
    [[ " cp1 $others " == *" $node "* ]] || cmd_remove "$node"
  done
  on_nodes restore
  retry 120 kube --request-timeout=2s get --raw /readyz
  for node in $others; do
    routed cp1 "$node" && routed "$node" cp1 || cmd_cni "$node"
  done
  on_nodes verify
  retry 120 cmd_exec cp1 /lab/cluster-state restore
  retry 120 at_rest
  on_nodes clean
  cmd_exec cp1 /lab/cluster-state clean
}

routed() { [[ $(ip -n "$prefix-$1" route) == *"via 192.0.2.$(number "$2") "* ]]; }

at_rest() { # a pod that was placed meanwhile may need another restore
  on_nodes tasks | cmd_exec cp1 /lab/cluster-state settled && cmd_exec cp1 /lab/cluster-state restore && dns_answers &&
    services_work
}

# After a restart of the API server, each kube-proxy learns of its endpoint again only when its watch is back.
services_work() {
  local node
  for node in $(nodes); do
    cmd_exec "$node" socat -u /dev/null TCP:10.96.0.1:443,connect-timeout=1 || return 1
  done
}
