# shellcheck shell=bash disable=SC2034
# Nodes, pods and Services with IPv4 and IPv6, in that order.

families=(4 6)
pod_subnets=(10.244.0.0/16 fd00:244::/56)
service_subnets=(10.96.0.0/12 fd00:96::/108)
