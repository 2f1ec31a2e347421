# shellcheck shell=bash
# The nodes' root file system and the images packed into it.

cmd_deps() {
  command -v micromamba >/dev/null || { echo "lab: install micromamba first; Kubernetes comes from conda-forge" >&2; return 1; }
  local pair missing=()
  for pair in ip=iproute2 mmdebstrap=mmdebstrap dnsmasq=dnsmasq-base docker-registry=docker-registry \
    haproxy=haproxy ipset=ipset iptables-legacy=iptables nft=nftables openssl=openssl pgrep=procps python3=python3; do
    command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

cmd_build() {
  require_supplies
  build_once "$rootfs" build_rootfs
  [[ ! $containerd ]] || build_once "$containerd" build_containerd
  [[ ! $package_layer ]] || build_once "$package_layer" build_package_layer
  run_profiles build
}

# build_once DIRECTORY FUNCTION builds under a lock, as several labs may ask at the same time.
build_once() {
  [[ -e $1/.built ]] && return
  mkdir -p "$home"
  (
    flock 9
    [[ -e $1/.built ]] && exit
    "$2" 9>&-
    touch "$1/.built"
  ) 9>"$1.lock"
}

build_containerd() { # neither Debian nor conda-forge packages containerd 2
  GOBIN=$containerd CGO_ENABLED=0 go install -tags no_btrfs \
    github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2,ctr}@"v$LAB_CONTAINERD"
}

build_rootfs() {
  cmd_deps
  rm -rf "$rootfs"
  mmdebstrap --quiet --variant=apt trixie "$rootfs" --include=systemd,systemd-sysv,dbus,containerd,runc \
    --include=containernetworking-plugins,etcd-server,etcd-client,iproute2,iptables,nftables,conntrack \
    --include=procps,kmod,ca-certificates,curl,ethtool,socat,busybox-static,openssl,sudo,rsync,jq,openssh-server,openssh-client
  rm -f "$rootfs"/etc/hostname "$rootfs"/etc/apt/apt.conf.d/99*
  mkdir "$rootfs/lab"
  mv "$rootfs/etc/apt/sources.list" "$rootfs/lab/" # for the packages of profiles
  : >"$rootfs/etc/machine-id" # each node makes its own
  local programs=$home/conda-$version/bin wanted=(kubernetes-{server,node,client}="$version")
  if [[ -d $supply_dir/kubernetes-$version ]]; then programs=$supply_dir/kubernetes-$version wanted=(); fi
  micromamba create -y -q -p "$home/conda-$version" -c conda-forge "${wanted[@]}" coredns=1.8.4
  cp "$programs"/{kubeadm,kubelet,kubectl} "$rootfs/usr/bin/"
  mkdir -p "$rootfs"/lab/{bin,images}
  cp "$programs"/kube-{apiserver,controller-manager,scheduler,proxy} "$home/conda-$version/bin/coredns" "$rootfs/lab/bin/"
  cp -r --no-preserve=mode "$here/rootfs/." "$rootfs/"
  sed -i "s/@VERSION@/$version/" "$rootfs/lab/kubeadm.yaml"
  (($(cut -d. -f2 <<<"$version") < 36)) || adapt_new_release
  (flock 9 && issue_registry_certificate) 9>"$home/tls.lock"
  cp "$home/tls/ca.crt" "$rootfs/usr/local/share/ca-certificates/lab.crt"
  chroot "$rootfs" update-ca-certificates >/dev/null
  chroot "$rootfs" useradd -m -u 1000 operator1
  chroot "$rootfs" systemctl -q enable kubelet
  chroot "$rootfs" systemctl -q disable ssh
  chroot "$rootfs" systemctl -q mask etcd.service getty.target console-getty.service \
    systemd-{binfmt,modules-load,pstore,random-seed,remount-fs}.service systemd-journald-audit.socket \
    proc-sys-fs-binfmt_misc.{mount,automount} sys-kernel-{debug,tracing,config}.mount \
    sys-fs-fuse-connections.mount dev-hugepages.mount {apt-daily,apt-daily-upgrade,fstrim}.timer

  local image name
  for image in $("$rootfs/usr/bin/kubeadm" config images list --config "$rootfs/lab/kubeadm.yaml" 2>/dev/null); do
    name=${image##*/} name=${name%:*}
    local pack=("$here/pack-image" "$rootfs" "$rootfs/lab/images/$name.tar" "$image")
    case $name in
    pause)
      "${pack[@]}" '["/usr/bin/busybox","sleep","2147483647"]' /usr/bin/busybox
      sed -i "s#@PAUSE@#$image#" "$rootfs/etc/containerd/config.toml" ;;
    etcd) "${pack[@]}" null /usr/bin/etcd ;;
    coredns) "${pack[@]}" '["/coredns"]' /lab/bin/coredns=/coredns ;;
    kube-proxy)
      "${pack[@]}" null /lab/bin/kube-proxy=/usr/local/bin/kube-proxy /usr/lib/x86_64-linux-gnu/xtables \
        /usr/sbin/{ip{,6}tables{,-save,-restore},conntrack,nft} ;;
    *) "${pack[@]}" null "/lab/bin/$name=/usr/local/bin/$name" ;;
    esac
  done
  rm -r "${rootfs:?}/lab/bin"
}

# The kubelet now refuses cgroup v1, which the machine may have, and kubeadm gives etcd two flags that 3.5 names otherwise.
adapt_new_release() {
  cat >>"$rootfs/lab/kubeadm.yaml" <<END
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
patches: {directory: /lab/patches}
END
  install -D -m 644 /dev/stdin "$rootfs/lab/patches/etcd+json.yaml" <<END
- {op: test, path: /spec/containers/0/command/5, value: --feature-gates=InitialCorruptCheck=true}
- {op: replace, path: /spec/containers/0/command/5, value: --experimental-initial-corrupt-check=true}
- {op: test, path: /spec/containers/0/command/19, value: --watch-progress-notify-interval=5s}
- {op: replace, path: /spec/containers/0/command/19, value: --experimental-watch-progress-notify-interval=5s}
END
}
