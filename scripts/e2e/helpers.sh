# shellcheck shell=bash disable=SC2034
# What every line of a scenario can use on a node. Only changes_nothing, and those from seen on, use kdoctor.
set -eo pipefail
K=/etc/kubernetes M=/etc/kubernetes/manifests TOML=/etc/containerd/config.toml KC=/var/lib/kubelet/config.yaml

k() { kubectl --kubeconfig $K/admin.conf --request-timeout=10s "$@"; }
etcd_ctl() { etcdctl --cacert $K/pki/etcd/ca.crt --cert $K/pki/etcd/peer.crt --key $K/pki/etcd/peer.key --endpoints https://127.0.0.1:2379 "$@"; }
api_up() { k get --raw /readyz >/dev/null; }
node_is() { [[ $(k get node "$1" -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}') == "$2" ]]; }
taints() { k get node "$1" -o jsonpath='{.spec.taints[*].key}'; }
dns_answers() { timeout 2 busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.96.0.10; }
resolves_outside() { timeout 2 busybox nslookup -type=a registry.lab.test. 10.96.0.10; }
coredns() { k -n kube-system get pods -l k8s-app=kube-dns --no-headers; }
new_coredns() { k -n kube-system delete pods -l k8s-app=kube-dns --force --grace-period=0 2>/dev/null; }
pause_image() { tar -xOf /lab/images/pause.tar manifest.json | jq -r '.[0].RepoTags[0]'; }

# pod NAME [NODE] [SPEC-FIELDS] starts a pod that only sleeps, bound to NODE if one is named.
pod() { k run "$1" --image "$(pause_image)" --overrides "{\"spec\":{\"nodeName\":\"${2:-}\",\"terminationGracePeriodSeconds\":0${3:+,$3}}}"; }
running() { [[ $(k get pod "$1" -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}') == True ]]; }
events() { k get events -A -o jsonpath='{range .items[*]}{.involvedObject.name} {.message}{"\n"}{end}' | grep "^$1" | grep -E "$2"; }
unschedulable() { k get pods -A -o jsonpath='{range .items[*]}{.metadata.name} {.status.conditions[0].reason}{"\n"}{end}' | grep "^$1.* Unschedulable"; }

# web NAME NODE [[IP:]PORT] starts a pod that serves the files of /usr/bin, and declares that port.
web() {
  local address=${3:-8080}
  k run "$1" --image "$(pause_image)" --port "${address#*:}" --overrides "{\"spec\":{\"nodeName\":\"$2\",\"terminationGracePeriodSeconds\":0}}" \
    --command -- /usr/bin/busybox httpd -f -p "$address" -h /usr/bin
}
# service NAME POD TARGET-PORT [SPEC-FIELDS] leads port 80 to a pod. The scenario must delete it.
service() { k apply -f - <<<"{apiVersion: v1, kind: Service, metadata: {name: $1}, spec: {selector: {run: $2}, ports: [{port: 80, targetPort: $3}], ${4:-}}}"; }
pod_ip() { k get pod "$1" -o jsonpath='{.status.podIP}'; }
pod_ipv6() { k get pod "$1" -o jsonpath='{.status.podIPs[1].ip}'; }
# veth_of NAME prints the node's end of the veth of a pod on this node.
veth_of() {
  local pid
  for pid in $(pgrep -f '^/usr/bin/busybox'); do
    [[ $(nsenter -t "$pid" -u hostname) == "$1" ]] || continue
    ip -o link | awk -F '[:@ ]+' -v n="$(nsenter -t "$pid" -n ip -o link show eth0 | sed 's/.*@if\([0-9]*\).*/\1/')" '$1 == n {print $2}'
    return
  done
}
# tunnel_to N ADDRESS OWN-N routes to the pods in 10.244.N.0/24 through a VXLAN link to their node.
tunnel_to() {
  ip link add vx.1 address "02:00:00:00:01:0$3" up type vxlan id 1 dstport 4790 dev eth0 nolearning
  ip addr add "10.244.$3.0/32" dev vx.1
  ip neigh add "10.244.$1.0" lladdr "02:00:00:00:01:0$1" dev vx.1 nud permanent
  bridge fdb add "02:00:00:00:01:0$1" dev vx.1 dst "$2"
  ip route replace "10.244.$1.0/24" via "10.244.$1.0" dev vx.1 onlink
}
# connects POD HOST PORT opens a connection from a pod; downloads POD HOST:PORT fetches a large file from a web pod.
connects() { k exec "$1" -- /usr/bin/busybox nc -w 2 "$2" "$3" -e /usr/bin/busybox true; }
downloads() { k exec "$1" -- /usr/bin/busybox wget -q -T 3 -O /dev/null "http://$2/busybox"; }

# pod_log POD PATTERN searches the latest log of a pod on this node; journal does so for a unit.
# shellcheck disable=SC2012
pod_log() { grep -E "$2" "$(ls -t /var/log/pods/*_"$1"*/*/*.log | head -1)" | tail -1; }
journal() { journalctl -u "$1" --since -20s -o cat | grep -E "$2" | tail -1; }
lease_age() { echo $(($(date +%s) - $(date -d "$(k -n kube-system get lease "$1" -o jsonpath='{.spec.renewTime}')" +%s))); }
leads() { (($(lease_age "$1") < 4)); }
idle() { (($(lease_age "$1") > 17)); }

# rewrite FILE SED-SCRIPT edits through a file that the kubelet does not read.
rewrite() { sed "$2" "$1" >"${1%/*}/.new" && chmod --reference "$1" "${1%/*}/.new" && mv "${1%/*}/.new" "$1"; }
add_flag() { rewrite "$M/$1.yaml" "s#^    - $1\$#&\n    - $2#"; }
# respawn PROGRAM ends a static pod's process, and clears the kubelet's back-off.
respawn() { pkill -KILL -x "${1:0:15}" || true; systemctl restart kubelet; }
exits() { local status=0; "${@:2}" || status=$?; [[ $status == "$1" ]] || { echo "exit status $status" >&2; return 1; }; }
fails() { ! "$@"; }
# changes_nothing runs fix --all, which must leave no journal.
changes_nothing() {
  local before
  before=$(kdoctor undo --list)
  kdoctor fix --all --yes || true
  [[ $(kdoctor undo --list) == "$before" ]]
}
firewalld_rules() { firewall-cmd --list-all-zones && firewall-cmd --permanent --list-all-zones; }
drop_pause() {
  local digest
  digest=$(ctr -n k8s.io images ls | awk '/pause:/ {digest = $3} END {print digest}')
  ctr -n k8s.io images ls | awk -v digest="$digest" '$3 == digest {print $1}' | xargs ctr -n k8s.io images rm --sync
}
# allow_ssh lets root on cp1 log in to this node. Run it on cp1 first, which hands its public key to the others.
allow_ssh() {
  mkdir -p ~/.ssh
  if [[ $HOSTNAME == cp1 ]]; then
    ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
    for n in 1 2 3; do printf 'Host cp%s\n HostName 192.0.2.1%s\nHost w%s\n HostName 192.0.2.2%s\n' $n $n $n $n; done >~/.ssh/config
    printf 'Host *\n StrictHostKeyChecking accept-new\n' >>~/.ssh/config
    systemd-run -q --unit lab-ssh-key socat -U TCP-LISTEN:2222,fork,reuseaddr OPEN:/root/.ssh/id_ed25519.pub
  fi
  socat -u TCP:192.0.2.11:2222,retry=100,interval=0.1 - >~/.ssh/authorized_keys
  systemctl start ssh
}
# save FORM FILE prints a file as somebody's editor saved it.
save() {
  case $1 in
  clean) cat "$2" ;;
  crlf) sed 's/$/\r/' "$2" ;;
  bom) printf '\xef\xbb\xbf' | cat - "$2" ;;
  unended) printf %s "$(<"$2")" ;;
  comment) echo '# a comment' | cat - "$2" ;;
  tabs) sed 's/^  /\t/' "$2" ;;
  spaces) sed 's/$/  /' "$2" ;;
  twice) cat "$2" <(echo ---) "$2" ;;
  lower) sed 's/SystemdCgroup/systemdcgroup/; s/^kind:/Kind:/; s/^current-context/Current-context/' "$2" ;;
  *) sed "$1" "$2" ;;
  esac
}
# agree WHAT OWNER'S OURS notes a difference; all_agree ends a comparison.
agree() { [[ $2 == "$3" ]] || { printf '%s\n  owner:   %s\n  kdoctor: %s\n' "$@" | cat -v; differ=1; }; }
all_agree() { [[ ! $differ ]]; }
# seen FILTER prints a part of what kdoctor reads from the node's files.
seen() { kdoctor snapshot --root / --file - | jq -r ".snapshot.node | $1"; }
# reasons prints what why says of each stuck workload, as NAME:REASON.
reasons() { (kdoctor why -o json || true) | jq -r '[.cases[] | .owner.name + ":" + .reason] | sort | join(" ")'; }
# roots FLAG... prints the root causes of a check as ID@NODES.
roots() { (kdoctor check -o json "$@" || true) | jq -r '[.findings[] | select(.causedBy == [] and (.status == "fail" or .status == "unknown")) | "\(.id)@\(.nodes | join(","))"] | join(" ")'; }
# traces STATUS REASON ARG... prints a trace, which must end so. make_change runs the commands that it printed.
traces() {
  exits "$1" kdoctor trace --timeout 4s "${@:3}" | tee /tmp/trace
  grep -qE "^(✓ Reached|(✗ Not reached\\.|\\?) .*  $2)\$" /tmp/trace
}
make_change() { grep -E '^    (sudo|echo) ' /tmp/trace | bash -ex; }
# second_link ADDRESS gives this node another interface, on a network that no other node is on.
second_link() { ip link add eth1 up type veth peer name veth-eth1 && ip link set veth-eth1 up && ip address add "$1/24" dev eth1; }
calico_pod() { k -n kube-system get pods -l k8s-app=calico-node --field-selector "spec.nodeName=$1" --no-headers; }
new_calico_pod() { k -n kube-system delete pods -l k8s-app=calico-node --field-selector "spec.nodeName=$1"; }
calico_address() { k get node "$1" -o jsonpath='{.metadata.annotations.projectcalico\.org/IPv4Address}'; }
# commands_of ID prints the commands between backticks in a finding's advice, one on a line.
# shellcheck disable=SC2016
commands_of() { (kdoctor check -o json || true) | jq -r --arg id "$1" '.findings[] | select(.id == $id).advice // ""' | grep -o '`[^`]*`' | tr -d '`'; }
# paste_fixes FLAG... runs each fix that a check prints, until there is none.
paste_fixes() {
  local fix
  while fix=$( (kdoctor check "$@" || true) | sed -n 's/^ *fix: //p' | head -1) && [[ $fix ]]; do bash -exc "$fix"; done
}
