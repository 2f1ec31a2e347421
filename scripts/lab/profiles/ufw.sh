# shellcheck shell=bash disable=SC2154
# ufw with its stock policies, the ports that Kubernetes documents, and routing from and to the pod CIDR.

packages+=(ufw)

ufw_boot() {
  local subnet
  cmd_exec "$1" grep -qx ENABLED=yes /etc/ufw/ufw.conf && return # a reboot keeps what a scenario has changed
  {
    cmd_exec "$1" ufw allow 10250/tcp
    [[ $1 != cp* ]] || cmd_exec "$1" ufw allow 6443/tcp
    for subnet in "${pod_subnets[@]}"; do
      cmd_exec "$1" ufw route allow from "$subnet"
      cmd_exec "$1" ufw route allow to "$subnet"
    done
    cmd_exec "$1" ufw --force enable
  } >/dev/null
}
