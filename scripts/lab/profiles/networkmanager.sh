# shellcheck shell=bash disable=SC2154
# NetworkManager, which has eth0 and writes /etc/resolv.conf.

packages+=(network-manager dnsmasq-base)

networkmanager_boot() {
  retry 60 cmd_exec "$1" nmcli general status
  # The package's rule for udev keeps it from veths, but a node has no udev.
  printf '[device-veth]\nmatch-device=interface-name:veth*\nmanaged=0\n' |
    cmd_exec "$1" install -m 644 /dev/stdin /etc/NetworkManager/conf.d/lab.conf
  cmd_exec "$1" nmcli general reload conf
  cmd_exec "$1" nmcli connection show lab &>/dev/null ||
    cmd_exec "$1" nmcli connection add con-name lab type ethernet ifname eth0 ipv6.method ignore ipv4.method manual \
      ipv4.addresses "$(address 4 "$1")/24" ipv4.gateway "$gateway" ipv4.dns "$gateway" >/dev/null
  retry 60 cmd_exec "$1" nmcli connection up lab
}
