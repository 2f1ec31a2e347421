# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# What the profiles calico-vxlan and calico-bgp share: Calico from its own manifest, in place of the lab's bridge and routes.

calico_images=(calico/{node,cni,kube-controllers}.tar)
supplies+=("${calico_images[@]}")

calico_boot() {
  local image
  cmd_exec "$1" test -e /opt/cni/bin && return
  # Calico installs its plugins into /opt/cni/bin, where Kubernetes' own packages have the reference plugins.
  cmd_exec "$1" sh -ec 'mkdir -p /opt/cni/bin; cp /usr/lib/cni/* /opt/cni/bin
    sed -i s#/usr/lib/cni#/opt/cni/bin# /etc/containerd/config.toml; systemctl restart containerd'
  # Calico requires this of a node with NetworkManager.
  if cmd_exec "$1" test -d /etc/NetworkManager/conf.d; then
    printf '[keyfile]\nunmanaged-devices+=interface-name:cali*;interface-name:vxlan.calico\n' |
      cmd_exec "$1" install -m 644 /dev/stdin /etc/NetworkManager/conf.d/calico.conf
  fi
  for image in "${calico_images[@]}"; do
    cmd_exec "$1" ctr -n k8s.io images import - <"$supply_dir/$image" >/dev/null
  done
}

# calico_install MANIFEST VARIABLE VALUE applies a manifest with another value for one variable of calico-node.
calico_install() {
  sed "/name: $2\$/{n;s/value: .*/value: \"$3\"/}" "$supply_dir/calico/$1" | kube create -f - >/dev/null
  retry 180 coredns_placed # before another node can take it
}
