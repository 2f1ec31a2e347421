# shellcheck shell=bash
# One node: its network, its boot and the way in.

number() {
  case $1 in
  cp[1-9]) echo $((10 + ${1#cp})) ;;
  w[1-9]) echo $((20 + ${1#w})) ;;
  etcd[1-9]) echo $((30 + ${1#etcd})) ;;
  *) return 1 ;;
  esac
}
nodes() { ls "$state/nodes" 2>/dev/null || true; }
pid1() { # the pid file may be stale, so the process must also be in the node's network namespace
  local outer
  outer=$(cat "$state/nodes/$1/pid" 2>/dev/null) && [[ /proc/$outer/ns/net -ef /run/netns/$prefix-$1 ]] && pgrep -P "$outer"
}

plug() {
  local ns=$prefix-$1 n family
  n=$(number "$1")
  create_gateway
  ip netns add "$ns"
  ip -n "$prefix-gw" link add "$1" up master br0 type veth peer name eth0 address "02:00:00:00:00:$n" netns "$ns"
  ip -n "$ns" link set lo up
  ip -n "$ns" link set eth0 up
  add_addresses "$ns" eth0 "$1"
  for family in "${families[@]}"; do ip -n "$ns" route add default via "$(address "$family" gateway)"; done
}

cmd_boot() {
  local dir=$state/nodes/$1 layers=${package_layer:+$package_layer/upper:}$rootfs
  plug "$1"
  mkdir -p "$dir"
  install -D -t "$dir/upper/lab" "$here"/rootfs/lab/*-state # from this checkout, as the root file system is shared
  [[ ! $containerd ]] || install -D -t "$dir/upper/usr/bin" "$containerd"/*
  setsid nsenter --net="/run/netns/$prefix-$1" unshare -muipf --propagation private \
    "$here/enter-cgroups" "$prefix-$1" "$here/boot-node" "$layers" "$dir" "$1" </dev/null >"$dir/boot.log" 2>&1 &
  echo $! >"$dir/pid"
  retry 30 booted "$1"
  if has_ipv6; then configure_ipv6 "$1"; fi
  run_profiles boot "$1"
}
booted() { [[ $(cat "/proc/$(pid1 "$1")/comm") == systemd ]] && cmd_exec "$1" systemctl is-active multi-user.target; }

cmd_stop() {
  local pid
  if pid=$(pid1 "$1"); then
    kill -KILL "$pid"
    retry 30 test ! -e "/proc/$pid"
  fi
  ip -n "$prefix-gw" link del "$1" 2>/dev/null || true
  ip netns del "$prefix-$1" 2>/dev/null || true
  find /sys/fs/cgroup -depth -type d \( -path "*/$prefix-$1" -o -path "*/$prefix-$1/*" \) -delete 2>/dev/null || true
}
# cmd_reboot restores the routes to pods and their masquerading, as the agent of a CNI plugin would.
cmd_reboot() {
  local routes masquerade
  routes=$(ip -n "$prefix-$1" route show root 10.244.0.0/16 scope global | sed 's/^/route replace /')
  masquerade=$(cmd_exec "$1" iptables -t nat -S POSTROUTING | sed -n '/^-A POSTROUTING -s 10.244.0.0.*MASQUERADE$/p')
  cmd_stop "$1"
  cmd_boot "$1"
  ip -n "$prefix-$1" -force -batch - <<<"$routes" || true # a node's address may be gone
  cmd_exec "$1" xargs -rL1 iptables -t nat <<<"$masquerade"
}
cmd_remove() { cmd_stop "$1" && rm -rf "${state:?}/nodes/$1"; }
cmd_down() {
  local node service
  for node in $(nodes); do cmd_remove "$node"; done
  for service in dns registry balancer auth-registry; do cmd_halt $service; done
  ip netns del "$prefix-gw" 2>/dev/null || true
  rm -f "$state/up"
}

cmd_nodes() { nodes; }
cmd_list() { ip netns list | sed -n 's/^lab-\([a-z0-9]*\)-gw\b.*/\1/p'; }

cmd_exec() {
  local pid
  pid=$(pid1 "$1") || { echo "lab: $1 is not running" >&2; return 1; }
  nsenter -t "$pid" -a env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root TERM="${TERM:-dumb}" "${@:2}"
}
cmd_put() { cmd_exec "$1" install /dev/stdin "/usr/local/bin/${2##*/}" <"$2"; }
cmd_images() { cmd_exec "$1" bash -c "for t in /lab/images/${2:-*}.tar; do ctr -n k8s.io images import \$t >/dev/null; done"; }
