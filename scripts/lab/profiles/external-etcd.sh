# shellcheck shell=bash disable=SC2154
# etcd on three hosts of its own, each a static pod of a standalone kubelet, as in kubeadm's guide.

etcd_hosts=(etcd1 etcd2 etcd3)
etcd_pki=/etc/kubernetes/pki
[[ $preflight == --skip* ]] || preflight+=,ExternalEtcdVersion # Debian's etcd is older than kubeadm asks for

external_etcd_init() {
  local host endpoints=() members=()
  for host in "${etcd_hosts[@]}"; do
    endpoints+=("https://$(address 4 "$host"):2379")
    members+=("$host=https://$(address 4 "$host"):2380")
  done
  cmd_exec cp1 kubeadm init phase certs etcd-ca --config /lab/kubeadm.yaml &>/dev/null
  cmd_exec cp1 kubeadm init phase certs apiserver-etcd-client --config /lab/kubeadm.yaml &>/dev/null
  for host in "${etcd_hosts[@]}"; do start_etcd_host "$host" "$(commas "${members[@]}")"; done
  cmd_exec cp1 rm $etcd_pki/etcd/ca.key # only the etcd hosts keep it
  retry 120 cmd_exec cp1 etcdctl --cacert $etcd_pki/etcd/ca.crt --cert $etcd_pki/apiserver-etcd-client.crt \
    --key $etcd_pki/apiserver-etcd-client.key --endpoints "$(commas "${endpoints[@]}")" endpoint health

  local files="caFile: $etcd_pki/etcd/ca.crt, certFile: $etcd_pki/apiserver-etcd-client.crt, keyFile: $etcd_pki/apiserver-etcd-client.key"
  cmd_exec cp1 sed -i "s|^etcd: .*|etcd: {external: {endpoints: [$(commas "${endpoints[@]}")], $files}}|" /lab/kubeadm.yaml
}

# start_etcd_host HOST INITIAL-CLUSTER
start_etcd_host() {
  local units=/etc/systemd/system/kubelet.service.d phase
  cmd_boot "$1"
  cmd_images "$1" '{etcd,pause}*'
  cmd_exec cp1 tar -cP $etcd_pki/etcd | cmd_exec "$1" tar -xP
  cmd_exec "$1" install -D -m 644 /dev/stdin $units/kubelet.conf <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: systemd
address: 127.0.0.1
staticPodPath: /etc/kubernetes/manifests
END
  cmd_exec "$1" install -m 644 /dev/stdin $units/20-etcd-service-manager.conf <<END
[Service]
ExecStart=
ExecStart=/usr/bin/kubelet --config=$units/kubelet.conf
Restart=always
END
  cmd_exec "$1" sed -i "s|^etcd: {local: {|&extraArgs: {initial-cluster: \"$2\", initial-cluster-state: new}, |" /lab/kubeadm.yaml
  for phase in certs\ etcd-{server,peer,healthcheck-client} 'etcd local'; do
    cmd_exec "$1" sh -c "kubeadm init phase $phase --config /lab/kubeadm.yaml" &>/dev/null
  done
  cmd_exec "$1" sh -c 'systemctl daemon-reload && systemctl restart kubelet'
}
