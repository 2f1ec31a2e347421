# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# What the profiles share that run another container runtime in place of containerd.

# prepare_for_runtime NODE DIRECTORY readies a node for a runtime that keeps its images in /var/lib/DIRECTORY.
prepare_for_runtime() {
  cmd_put "$1" "$here/profiles/files/runc"
  cmd_exec "$1" sh -ec 'mkdir -p /opt/cni/bin; cp /usr/lib/cni/* /opt/cni/bin'
  # overlayfs cannot be stacked on the node's own overlayfs, and containerd's directory is outside it.
  cmd_exec "$1" mkdir -p "/var/lib/containerd/$2" "/var/lib/$2"
  cmd_exec "$1" tee -a /etc/fstab <<<"/var/lib/containerd/$2 /var/lib/$2 none bind" >/dev/null
  cmd_exec "$1" systemctl daemon-reload
  cmd_exec "$1" mount "/var/lib/$2"
}

# supply NODE PATH DIRECTORY [MODE] installs one of the supplied files.
supply() { cmd_exec "$1" install -D -m "${4:-755}" /dev/stdin "$3/${2##*/}" <"$supply_dir/$2"; }

# image_name ARCHIVE prints the name of one of the lab's images.
image_name() { tar -xOf "$rootfs/lab/images/$1.tar" manifest.json | cut -d'"' -f8; }

fill_registry() {
  local archive
  [[ -e $state/registry-$version/.filled ]] && return
  for archive in pause coredns kube-proxy; do push_image "$(image_name $archive)"; done
  touch "$state/registry-$version/.filled"
}
