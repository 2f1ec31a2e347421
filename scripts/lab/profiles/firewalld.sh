# shellcheck shell=bash disable=SC2154
# firewalld with its stock zones, the ports that Kubernetes documents, and the pod CIDR in the zone trusted.

packages+=(firewalld)

firewalld_boot() {
  local ports=(10250/tcp 10256/tcp 30000-32767/tcp) marker=/lab/firewalld-configured
  retry 60 cmd_exec "$1" firewall-cmd --state
  cmd_exec "$1" test -e $marker && return # a reboot keeps what a scenario has changed
  [[ $1 != cp* ]] || ports+=(6443/tcp 2379-2380/tcp)
  cmd_exec "$1" firewall-cmd -q "${ports[@]/#/--add-port=}"
  cmd_exec "$1" firewall-cmd -q --zone=trusted "${pod_subnets[@]/#/--add-source=}"
  cmd_exec "$1" firewall-cmd -q --runtime-to-permanent
  cmd_exec "$1" touch $marker
}
