# shellcheck shell=bash disable=SC2034
# What the lines of setups.txt and faults.txt can use, beside ../helpers.sh. None of it uses kdoctor.
UNITS=/etc/systemd/system FLAGS=/var/lib/kubelet/kubeadm-flags.env CNI=/etc/cni/net.d/10-bridge.conflist
CRI='plugins."io.containerd.grpc.v1.cri"'
ADDRESS=$(ip -4 -br address show eth0 | awk -F '[ /]+' '{print $3}')
WORK=/var/lib/catalog

# These go by a copy of super-admin.conf, as a setup may revoke or remove the node's own credentials.
k() { kubectl --kubeconfig $WORK/super-admin.conf --request-timeout=10s "$@"; }
api() { curl -sfm 10 --cacert "$K"/pki/ca.crt --cert $WORK/client.pem "https://192.0.2.11:6443$1" "${@:2}"; }

# within SECONDS COMMAND... repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.5
  done
}

write() { mkdir -p "${1%/*}" && printf '%s\n' "${@:2}" >"$1"; }
append() { printf '%s\n' "${@:2}" >>"$1"; }
edit() { sed -i --follow-symlinks "$2" "$1"; }
link_away() { mkdir -p /opt/managed && mv "$1" /opt/managed/ && ln -s "/opt/managed/${1##*/}" "$1"; }
as_json() { kubectl patch --local -f "$1" --type merge -p '{}' -o json >$WORK/new && cat $WORK/new >"$1"; }
cni_edit() { jq "$1" $CNI >$WORK/new && cp $WORK/new "${CNI%/*}/.new" && mv "${CNI%/*}/.new" $CNI; }
drop_in() { write "$UNITS/$1.service.d/$2.conf" "${@:3}"; }
serve() { systemd-run -q --collect --unit "lab-$1" "${@:2}"; }
restart_runtime() { systemctl daemon-reload && systemctl reset-failed && systemctl restart containerd && within 60 works; }

# kubelet_set KEY VALUE replaces a top-level key, with all that is below it.
kubelet_set() {
  awk -v key="$1:" '/^[a-z]/ {replaced = $1 == key} !replaced' "$KC" >$WORK/new
  append $WORK/new "$1: $2"
  cat $WORK/new >"$KC"
}
kubelet_drop_in() {
  write "$K/kubelet.conf.d/$1" 'apiVersion: kubelet.config.k8s.io/v1beta1' 'kind: KubeletConfiguration' "$2"
}
kubelet_flag() {
  [[ -e /etc/default/kubelet ]] || write /etc/default/kubelet 'KUBELET_EXTRA_ARGS=""'
  edit /etc/default/kubelet "s#\"\$# $1\"#"
}

# firewall RULE... drops all input but replies, loopback, DNS and what the rules accept.
firewall() {
  printf '%s\n' 'table inet lab { chain input { type filter hook input priority 0; policy drop' \
    'ct state established,related accept' 'iif lo accept' 'udp dport 53 accept' "$@" '}' '}' | nft -f - &&
    nft list table inet lab >$WORK/firewall
}
firewall_unchanged() { nft list table inet lab | cmp - $WORK/firewall; }

# issue_ecdsa PATH SUBJECT replaces PATH.crt and PATH.key, a client's pair.
issue_ecdsa() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 -subj "$2" \
    -CA "$K"/pki/ca.crt -CAkey "$K"/pki/ca.key -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth \
    -keyout "$1.key" -out "$1.crt"
}

# What the daemons say that they run on is read once for each round of probes.
read_daemons() {
  api "/api/v1/nodes/$HOSTNAME/proxy/configz" >$WORK/kubelet.json
  # A gRPC frame that asks for the verbose status.
  printf '\0\0\0\0\2\10\1' | curl -sm 10 --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock \
    -H content-type:application/grpc --data-binary @- http://localhost/runtime.v1.RuntimeService/Status >$WORK/runtime
}
kubelet_has() { [[ -s $WORK/kubelet.json ]] && jq -e ".kubeletconfig | $1" $WORK/kubelet.json; }
runtime_has() { grep -qaF -- "$1" $WORK/runtime; }
runs_with() { pgrep -ax "${1:0:15}" | grep -F -- "$2"; }
swaps_at_boot() { grep '^/swapfile' /etc/fstab | grep -v noauto; }

# In place of the one in ../helpers.sh, which follows $TOML.
pause_image() { sed -n 's/.*sandbox_image = "\(.*\)"/\1/p' /var/lib/lab-state/etc/containerd/config.toml; }
