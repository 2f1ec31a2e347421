# shellcheck shell=bash disable=SC2154
# What a node is like, told without kdoctor.

# What `lab reset` restores.
watched=(/etc /opt /home /root /usr/lib/cni /usr/lib/systemd/system/kubelet.service.d
  /var/lib/kubelet/{config.yaml,kubeadm-flags.env,pki})
basics=(api_ready nodes_ready kubelet_healthy runtime_ready network_ready dns_answers)

api_ready() { api /readyz; }
nodes_ready() { api /api/v1/nodes | jq -e '[.items[].status.conditions[] | select(.type == "Ready").status] == ["True", "True"]'; }
kubelet_healthy() { api "/api/v1/nodes/$HOSTNAME/proxy/healthz"; }
runtime_ready() { runtime_has $'RuntimeReady\x10\x01'; }
network_ready() { runtime_has $'NetworkReady\x10\x01'; }

# probe NAME... sets $passing and $failing. A name is one of the basics or a setup.
probe() {
  local name
  passing=() failing=()
  read_daemons
  for name in "$@"; do
    if passes "$name" &>/dev/null; then passing+=("$name"); else failing+=("$name"); fi
  done
  ((${#failing[@]} == 0))
}
passes() { if among "$1" "${basics[@]}"; then "$1"; else run_field "$1" probe; fi; }
works() { probe "${basics[@]}"; }

# The API may still show the state from before a restart, so its containers are looked for among those that run.
pods_ready() {
  api "/api/v1/pods?fieldSelector=spec.nodeName=$HOSTNAME" | jq -e --arg running "$(ctr -n k8s.io tasks ls | grep RUNNING)" '
    all(.items[].status; any(.conditions[]?; .type == "Ready" and .status == "True")
      and all(.containerStatuses[]; .containerID | ltrimstr("containerd://") | inside($running)))' >/dev/null
}

# A control plane is at rest when the API lists its four pods, and those that hold a lease have renewed it.
control_plane_ready() {
  [[ $HOSTNAME == cp1 ]] || return 0
  api '/api/v1/pods?labelSelector=tier=control-plane' | jq -e '.items | length == 4' >/dev/null || return 1
  leads kube-controller-manager || return 1
  runs_with kube-scheduler --leader-elect=false >/dev/null || leads kube-scheduler
}

pod_starts() {
  pod proof "$HOSTNAME" '"tolerations":[{"operator":"Exists"}]' && within 60 running proof
  local status=$?
  k delete pod proof --now
  return $status
}

# processes FAULT prints the daemons that a repair of the fault has no reason to restart.
processes() {
  local name
  for name in containerd kubelet etcd kube-apiserver kube-scheduler kube-controller-manager; do
    among "$name" "${field[$1.reaches]:-}" || echo "process $name $(pgrep -xo "${name:0:15}")"
  done
}

# files FAULT prints each file's mode, owner and checksum. Of the fault's own files, it prints what the mask leaves.
files() {
  local patterns=() pattern skip=(-path /root/.kube -prune) path
  read -ra patterns <<<"$(set -f && eval "echo ${field[$1.files]:-}")"
  for pattern in "${patterns[@]}"; do skip+=(-o -path "$pattern"); done
  find "${watched[@]}" \( "${skip[@]}" \) -o ! -type d -printf '%p %m %U:%G %l\n' -type f -exec md5sum {} + | sort
  for pattern in "${patterns[@]}"; do
    for path in $pattern; do
      [[ -e $path ]] || continue
      { readlink "$path" || cat "$path"; } | sed -E "${field[$1.mask]}" | tr -d ' \t"' | grep -vE '^(#|$)' |
        sed "s|^|$path $(stat -c '%a %u:%g' "$path") |"
    done
  done
}
