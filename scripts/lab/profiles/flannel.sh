# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# flannel with VXLAN, from its own manifest, in place of the lab's bridge configuration and routes.

supplies+=(flannel/{kube-flannel.yml,flanneld,install-conf,flannel})

flannel_boot() {
  cmd_exec "$1" test -e /lab/flannel && return
  tar -C "$supply_dir" -c flannel | cmd_exec "$1" tar -C /lab -x
  # flannel installs its plugin into /opt/cni/bin, where Kubernetes' own packages have the reference plugins.
  cmd_exec "$1" sh -ec 'mkdir -p /opt/cni/bin; cp /usr/lib/cni/* /opt/cni/bin
    sed -i s#/usr/lib/cni#/opt/cni/bin# /etc/containerd/config.toml; systemctl restart containerd'
  flannel_image "$1" flannel-cni-plugin /lab/flannel/flannel=/flannel /usr/bin/cp
  flannel_image "$1" flannel /lab/flannel/flanneld=/opt/bin/flanneld /lab/flannel/install-conf=/opt/bin/install-conf \
    /usr/lib/x86_64-linux-gnu/xtables /usr/sbin/{ip{,6}tables{,-save,-restore},nft}
}

# flannel_image NODE REPOSITORY PATH... gives a node an image of the name that the manifest has.
flannel_image() {
  local name root
  name=$(awk -v wanted="/$2:" '$1 == "image:" && index($2, wanted) {print $2; exit}' "$supply_dir/flannel/kube-flannel.yml")
  root=/proc/$(pid1 "$1")/root
  "$here/pack-image" "$root" "$root/lab/flannel/$2.tar" "$name" null "${@:3}"
  cmd_exec "$1" ctr -n k8s.io images import "/lab/flannel/$2.tar" >/dev/null
}

cmd_cni() {
  [[ $1 == cp1 ]] || return 0
  kube apply -f /lab/flannel/kube-flannel.yml >/dev/null
  retry 120 coredns_placed # before another node can take it
}
