# shellcheck shell=bash
# HAProxy on every control plane, and a virtual IP that keepalived gives to one of them: to cp1 while it runs.

packages+=(haproxy keepalived)
vip=192.0.2.100

share_endpoint() { set_endpoint $vip:8443; }

vip_boot() {
  [[ $1 == cp* ]] || return 0
  cmd_exec "$1" test -e /etc/keepalived/keepalived.conf && return # a reboot keeps what a scenario has changed
  haproxy_config 'option redispatch 1' 'listen api' 'bind *:8443' \
    "server cp"{"1 192.0.2.11","2 192.0.2.12","3 192.0.2.13"}":6443 check inter 500 rise 1 fall 1" |
    cmd_exec "$1" install -m 644 /dev/stdin /etc/haproxy/haproxy.cfg
  cmd_exec "$1" install -m 644 /dev/stdin /etc/keepalived/keepalived.conf <<END
vrrp_instance api {
  interface eth0
  virtual_router_id 51
  priority $((200 - $(number "$1")))
  virtual_ipaddress {
    $vip
  }
}
END
  cmd_exec "$1" systemctl restart haproxy keepalived
}
