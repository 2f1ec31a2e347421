# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# Calico with a BGP mesh between the nodes, and without encapsulation.

# shellcheck source=/dev/null
source "$here/lib/calico.sh"
supplies+=(calico/calico.yaml)

calico_bgp_boot() { calico_boot "$1"; }

# The manifest has IP-in-IP, whose module a node cannot load.
cmd_cni() { [[ $1 != cp1 ]] || calico_install calico.yaml CALICO_IPV4POOL_IPIP Never; }
