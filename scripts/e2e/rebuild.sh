# shellcheck shell=bash disable=SC2154 # helpers.sh sets those variables
# For the scenarios that delete the files of kubeadm, one at a time.

# essence FILE prints what must be the same in a rebuilt file. A new key or serial number is not.
essence() {
  local cert
  case $1 in
  */ca.crt | */front-proxy-ca.crt) cat "$1" ;;
  *.crt | *.key) essence_of_pair "${1%.*}.crt" "${1%.*}.key" ;;
  */kubelet.conf) kubectl --kubeconfig "$1" config view -o jsonpath='{.users[0].user}' && kubectl --kubeconfig "$1" get node "$HOSTNAME" -o name ;;
  *.conf)
    kubectl --kubeconfig "$1" config view --raw -o jsonpath='{.clusters[0].cluster}'
    cert=$(kubectl --kubeconfig "$1" config view --raw -o jsonpath='{.users[0].user.client-certificate-data}' | base64 -d)
    essence_of_certificate <<<"$cert"
    ;;
  */etcd.yaml) grep -E -- '- --|image:|[pP]ath:' "$1" | grep -v initial-cluster= | sort ;; # kubeadm join lists the members in no order
  *) cat "$1" ;;
  esac
  stat -c '%a %U' "$1"
}
essence_of_certificate() {
  local text
  text=$(openssl x509 -noout -text)
  grep -E 'Issuer:|Subject:|Public-Key:|Public Key Algorithm|TLS Web|DNS:' <<<"$text" | tr , '\n' | tr -d ' ' | sort
  date -d "$(sed -n 's/.*Not After : //p' <<<"$text")" +%Y
}
essence_of_pair() {
  essence_of_certificate <"$1"
  [[ $(openssl x509 -in "$1" -noout -pubkey) == "$(openssl pkey -in "$2" -pubout)" ]]
}

# works needs every part of the control plane, and the ConfigMap from before.
works() {
  k get configmap precious && k create configmap "more-$RANDOM" && leads kube-scheduler && leads kube-controller-manager &&
    k get --raw "/api/v1/nodes/$HOSTNAME/proxy/healthz" && curl -skf "https://$(hostname -I | cut -d' ' -f1):6443/readyz"
}

# comes_back CHECK FILE...
comes_back() {
  local file before
  for file in "${@:2}"; do
    [[ -e $file ]] || continue # not every release or node has each
    echo "== $file"
    before=$(essence "$file")
    rm "$file"
    [[ $file != $M/* ]] || timeout 90 sh -c "while pgrep -f '^$(basename "$file" .yaml) '; do sleep 0.5; done" >/dev/null
    kdoctor fix "$1"
    diff <(echo "$before") <(essence "$file")
    works
  done
}

# is_refused FILE... expects the true reason, and no new file.
is_refused() {
  local file
  for file in "$@"; do
    mv "$file" /root/kept
    (kdoctor fix pki.files 2>&1 || true) | tr -s ' \n' ' ' | grep 'cannot be rebuilt'
    test ! -e "$file"
    mv /root/kept "$file"
  done
}

lose_manifests() { comes_back manifest.missing "$M"/{kube-scheduler,kube-controller-manager,kube-apiserver,etcd}.yaml; }
lose_kubeconfigs() { comes_back kubeconfig.file "$K"/{admin,scheduler,controller-manager,kubelet}.conf; }
lose_kubelet_files() { comes_back kubelet.config /var/lib/kubelet/{config.yaml,kubeadm-flags.env,instance-config.yaml}; }
# lose_leaves crt|key
lose_leaves() { comes_back pki.files "$K"/pki/{apiserver{,-kubelet-client,-etcd-client},front-proxy-client,etcd/{server,peer,healthcheck-client}}."$1"; }
lose_public_halves() { comes_back pki.files "$K"/pki/{ca.crt,front-proxy-ca.crt,sa.pub}; }
lose_originals() { is_refused "$K"/pki/{ca.key,front-proxy-ca.key,etcd/ca.key,etcd/ca.crt,sa.key}; }

# For the scenario that interrupts kubeadm init.
finish_init() {
  kdoctor fix init.phases
  k -n kube-system get deployment/coredns daemonset/kube-proxy configmap/kubeadm-config configmap/kubelet-config
  [[ $(taints cp1) == *node-role.kubernetes.io/control-plane* ]]
  grep kubelet-client-current.pem "$K/kubelet.conf"
  kubeadm token create --print-join-command >/root/join.sh
}
take_back() { k delete node w1 && kubeadm token list -o jsonpath='{.token}{"\n"}' | xargs kubeadm token delete && kdoctor undo; }
join_anew() {
  systemctl stop kubelet
  rm -rf "$K/kubelet.conf" "$K/pki" /var/lib/kubelet/pki
  $(</root/join.sh) --skip-phases preflight
}

# old_corefile takes out an option that the lab's CoreDNS predates.
old_corefile() { k -n kube-system get configmap coredns -o yaml | sed '/disable \(success\|denial\)/d' | k replace -f -; }
