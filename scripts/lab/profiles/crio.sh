# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# CRI-O in place of containerd, with its own unit and defaults, and runc.

# shellcheck source=scripts/lab/lib/runtime.sh
source "$here/lib/runtime.sh"
packages+=(conmon skopeo)
supplies+=(crio/{crio,pinns,crio.service})

crio_boot() {
  cmd_exec "$1" test -e /etc/crio && return
  cmd_exec "$1" systemctl -q disable --now containerd
  prepare_for_runtime "$1" containers
  supply "$1" crio/crio /usr/local/bin
  supply "$1" crio/pinns /usr/local/bin
  supply "$1" crio/crio.service /usr/lib/systemd/system 644
  cmd_exec "$1" install -D -m 644 /dev/stdin /etc/crio/crio.conf.d/10-crio.conf <<END
[crio.image]
pause_image = "$(image_name pause)"
pause_command = ""

[crio.runtime]
default_runtime = "runc"

[crio.runtime.runtimes.runc]
runtime_path = "/usr/local/bin/runc"
END
  cmd_exec "$1" systemctl -q enable --now crio
}

cmd_images() {
  local archive
  for archive in "$rootfs"/lab/images/${2:-*}.tar; do
    archive=$(basename "$archive" .tar)
    cmd_exec "$1" skopeo copy -q "docker-archive:/lab/images/$archive.tar" "containers-storage:$(image_name "$archive")"
  done
}

push_image() { cmd_exec cp1 skopeo copy -q "containers-storage:$1" "docker://$1"; }
