# shellcheck shell=bash
# Back to the state that `lab up` left, restarting only what a change touched.

remember() { cmd_exec "$1" /lab/node-state save; }

cmd_reset() {
  local built workers node
  [[ -e $state/up ]] || { echo "lab: nothing to reset; run lab up" >&2; return 1; }
  read -r built workers <"$state/up"
  [[ $built == "$version" ]] || { echo "lab: the running cluster is $built, not $version" >&2; return 1; }
  cmd_start dns
  cmd_start registry
  for node in $(nodes); do
    if [[ " cp1 $workers " == *" $node "* ]]; then cmd_exec "$node" /lab/node-state restore; else cmd_remove "$node"; fi
  done
  retry 90 kube get --raw /readyz
  cmd_exec cp1 /lab/cluster-state cp1 "$workers"
  for node in $workers; do
    ip -n "$prefix-cp1" route | grep -q "via 192.0.2.$(number "$node")" && ip -n "$prefix-$node" route | grep -q "via 192.0.2.11" ||
      cmd_cni "$node"
  done
  cmd_ready 90
}
