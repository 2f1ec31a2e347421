# shellcheck shell=bash
# Profiles: the programs that real clusters run. LAB_PROFILE names files in profiles/, separated by commas.
#
# A profile NAME may add to `packages` and `supplies`, and may define these functions, with _ for each - in NAME:
#   NAME_build           after the root file system and the packages are there
#   NAME_boot NODE       after each boot of a node
#   NAME_init            before kubeadm init, which reads /lab/kubeadm.yaml on cp1
#   NAME_up              after all nodes have joined
# It may also redefine a function of the lab, such as cmd_cni.

packages=() # from Debian, installed on every node
supplies=() # paths below LAB_SUPPLIES, which the person running the lab provides
supply_dir=${LAB_SUPPLIES:-$home/supplies}
exit_skipped=77

IFS=, read -ra profiles <<<"${LAB_PROFILE:-}"
for profile in "${profiles[@]}"; do
  [[ -e $here/profiles/$profile.sh ]] || { echo "lab: there is no profile $profile" >&2; exit 2; }
  # shellcheck source=/dev/null
  source "$here/profiles/$profile.sh"
done

# The packages are a layer over the root file system, which labs with the same packages share.
package_layer=
((${#packages[@]} == 0)) || package_layer=$rootfs+$(sha256sum <<<"${packages[*]}" | cut -c1-12)

run_profiles() {
  local profile hook
  for profile in "${profiles[@]}"; do
    hook=${profile//-/_}_$1
    if declare -F "$hook" >/dev/null; then "$hook" "${@:2}"; fi
  done
}

require_supplies() {
  local path
  for path in "${supplies[@]}"; do
    [[ -e $supply_dir/$path ]] && continue
    echo "lab: the profile $LAB_PROFILE needs $supply_dir/$path; see scripts/lab/README.md" >&2
    exit $exit_skipped
  done
}

build_package_layer() {
  rm -rf "$package_layer"
  mkdir -p "$package_layer"/{upper,work,root}
  unshare --mount --pid --fork "$here/install-packages" "$rootfs" "$package_layer" "${packages[@]}"
}
