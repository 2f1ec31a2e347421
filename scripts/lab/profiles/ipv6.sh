# shellcheck shell=bash disable=SC2034
# No IPv4 address anywhere but on the loopback interface.

families=(6)
gateway=2001:db8::1
pod_subnets=(fd00:244::/56)
service_subnets=(fd00:96::/108)
cluster_dns=fd00:96::a
