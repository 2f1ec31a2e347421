# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# Docker Engine behind cri-dockerd. containerd runs for Docker alone, with CRI disabled as in Docker's own package.

# shellcheck source=scripts/lab/lib/runtime.sh
source "$here/lib/runtime.sh"
packages+=(docker.io docker-cli)
supplies+=(cri-dockerd/{cri-dockerd,cri-docker.service,cri-docker.socket})

cri_socket=unix:///var/run/cri-dockerd.sock
join_flags+=(--cri-socket "$cri_socket")

cri_dockerd_boot() {
  cmd_exec "$1" test -e /usr/bin/cri-dockerd && return
  cmd_exec "$1" systemctl stop docker.socket docker
  prepare_for_runtime "$1" docker
  cmd_exec "$1" sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml
  cmd_exec "$1" install -D -m 644 /dev/stdin /etc/docker/daemon.json <<<'{"exec-opts": ["native.cgroupdriver=systemd"]}'
  supply "$1" cri-dockerd/cri-dockerd /usr/bin
  supply "$1" cri-dockerd/cri-docker.service /usr/lib/systemd/system 644
  supply "$1" cri-dockerd/cri-docker.socket /usr/lib/systemd/system 644
  cmd_exec "$1" install -D -m 644 /dev/stdin /etc/systemd/system/cri-docker.service.d/10-pause.conf <<END
[Service]
ExecStart=
ExecStart=/usr/bin/cri-dockerd --container-runtime-endpoint fd:// --pod-infra-container-image=$(image_name pause)
END
  cmd_exec "$1" systemctl daemon-reload
  cmd_exec "$1" systemctl restart containerd docker.socket docker
  cmd_exec "$1" systemctl -q enable --now cri-docker.socket # as cri-dockerd's instructions have it
}

cri_dockerd_init() {
  cmd_exec cp1 tee -a /lab/kubeadm.yaml >/dev/null <<END
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
nodeRegistration: {criSocket: "$cri_socket"}
END
}

cmd_images() { cmd_exec "$1" bash -ec "for t in /lab/images/${2:-*}.tar; do docker load -q -i \$t >/dev/null; done"; }

push_image() { cmd_exec cp1 docker push -q "$1" >/dev/null; }
