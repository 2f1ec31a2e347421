# shellcheck shell=bash disable=SC2154
# systemd-resolved, with /etc/resolv.conf as a link to its stub.

packages+=(systemd-resolved)

resolved_boot() {
  local settings=/etc/systemd/resolved.conf.d/lab.conf
  cmd_exec "$1" test -e $settings && return
  printf '[Resolve]\nDNS=%s\nFallbackDNS=\nLLMNR=no\nMulticastDNS=no\n' "$gateway" |
    cmd_exec "$1" install -D -m 644 /dev/stdin $settings
  cmd_exec "$1" ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
  cmd_exec "$1" systemctl restart systemd-resolved
}
