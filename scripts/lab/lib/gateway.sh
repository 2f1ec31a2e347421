# shellcheck shell=bash
# The gateway's namespace: the bridge that joins the nodes, their DNS server and their registry.
registry_name=registry.k8s.io

issue_registry_certificate() {
  [[ -e $home/tls/registry.crt ]] && return
  mkdir -p "$home/tls"
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
  "${request[@]}" -subj "/CN=Lab CA" -keyout "$home/tls/ca.key" -out "$home/tls/ca.crt" 2>/dev/null
  "${request[@]}" -subj "/CN=$registry_name" -CA "$home/tls/ca.crt" -CAkey "$home/tls/ca.key" \
    -addext "subjectAltName=DNS:$registry_name,DNS:registry.lab.test" -addext basicConstraints=CA:FALSE \
    -keyout "$home/tls/registry.key" -out "$home/tls/registry.crt" 2>/dev/null
}

create_gateway() {
  [[ -e "/run/netns/$prefix-gw" ]] && return
  mkdir -p "$state"
  ip netns add "$prefix-gw"
  ip -n "$prefix-gw" link add br0 address 02:00:00:00:00:01 up type bridge
  ip -n "$prefix-gw" link set lo up
  add_addresses "$prefix-gw" br0 gateway
  ip netns exec "$prefix-gw" sysctl -qw net.ipv4.ip_forward=0 net.bridge.bridge-nf-call-ip{,6}tables=0
  cmd_start dns
  cmd_start registry
}

service_pid() { # the pid file may be stale, so the process must also be in the gateway's namespace
  local pid
  pid=$(cat "$state/$1.pid" 2>/dev/null) && [[ /proc/$pid/ns/net -ef "/run/netns/$prefix-gw" ]] && echo "$pid"
}
listening() { ip netns exec "$prefix-gw" ss -Hltn "sport = $1" | grep -q .; }
closed() { ! listening "$1"; }
service_port() { case $1 in dns) echo 53 ;; registry) echo 443 ;; balancer) echo 6443 ;; auth-registry) echo 5000 ;; *) return 1 ;; esac; }

haproxy_config() { printf '%s\n' global 'maxconn 500' defaults 'timeout connect 1s' 'timeout client 1h' 'timeout server 1h' "$@"; }

cmd_start() {
  local port command config=$state/$1.conf
  port=$(service_port "$1")
  service_pid "$1" >/dev/null && return
  command=(haproxy -db -f "$config")
  case $1 in
  dns)
    command=(dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file --no-resolv --no-hosts
      --bind-interfaces "--listen-address=$gateway" "--local=/#/"
      "--host-record=$registry_name,registry.lab.test,$gateway") ;;
  balancer)
    haproxy_config 'option redispatch 1' 'listen api' "bind $gateway:6443" \
      "server cp"{"1 192.0.2.11","2 192.0.2.12","3 192.0.2.13"}":6443 check inter 500 rise 1 fall 1" >"$config" ;;
  auth-registry) # the registry behind a login and a rate limit, and a proxy that wants a password
    cat "$home"/tls/registry.{crt,key} >"$state/registry.pem"
    haproxy_config 'mode http' 'userlist users' 'user lab insecure-password open-sesame' \
      'listen proxy' "bind $gateway:3128" 'http-request deny deny_status 407' \
      'listen registry' "bind $gateway:5000 ssl crt $state/registry.pem" \
      'http-request deny deny_status 429 if { path_beg /v2/limited/ }' 'http-request auth realm lab unless { http_auth(users) }' \
      "server registry $gateway:443 ssl verify none" >"$config" ;;
  registry)
    cat >"$config" <<END
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: $state/registry-$version}}
http: {addr: "$(with_port "$gateway" 443)", tls: {certificate: $home/tls/registry.crt, key: $home/tls/registry.key}}
END
    command=(docker-registry serve "$config") ;;
  esac
  setsid nsenter --net="/run/netns/$prefix-gw" "${command[@]}" </dev/null >"$state/$1.log" 2>&1 &
  echo $! >"$state/$1.pid"
  retry 10 listening "$port"
}

cmd_halt() {
  local pid
  pid=$(service_pid "$1") || return 0
  kill -KILL "$pid"
  retry 10 closed "$(service_port "$1")"
}

reset_gateway() {
  local registry=$state/registry-$version
  cmd_halt auth-registry
  cmd_start dns
  cmd_start registry
  find "$registry" -type d -regex '.*/_manifests/tags/[^/]*' -newer "$registry/.filled" -prune -exec rm -r {} +
}

fill_registry() { # with what a worker pulls
  [[ -e $state/registry-$version/.filled ]] && return
  local image
  for image in $(cmd_exec cp1 ctr -n k8s.io images ls -q | grep -E '/(pause|coredns|kube-proxy):'); do
    cmd_exec cp1 ctr -n k8s.io images push "$image" >/dev/null
  done
  touch "$state/registry-$version/.filled"
}

cmd_mtu() { ip -n "$prefix-gw" link set "$1" mtu "$2"; }
