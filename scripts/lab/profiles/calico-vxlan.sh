# shellcheck shell=bash disable=SC2154 # the lab sets those variables
# Calico with VXLAN, and without BGP.

# shellcheck source=/dev/null
source "$here/lib/calico.sh"
supplies+=(calico/calico-vxlan.yaml)

calico_vxlan_boot() { calico_boot "$1"; }

# The manifest has CrossSubnet, which would never use the tunnel between the lab's nodes.
cmd_cni() { [[ $1 != cp1 ]] || calico_install calico-vxlan.yaml CALICO_IPV4POOL_VXLAN Always; }
