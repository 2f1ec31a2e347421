# shellcheck shell=bash disable=SC2154
# Turns a seed into combinations. A line of the plan is NUMBER|GROUP|NODE|SHARED SETUPS|OWN SETUPS|FAULT.

group_size=4
declare -A dealt # how often each entry has been chosen

# roll sets $rolled. $RANDOM would give other numbers in other versions of bash.
roll() {
  seed=$(((seed * 1103515245 + 12345) % 2147483648))
  rolled=$((seed / 65536))
}

fits() {
  local name=$1 other thing
  [[ ${field[$name.node]:-$node} == "$node" ]] || return 1
  for other in "${chosen[@]}"; do
    [[ $other != "$name" ]] || return 1
    for thing in ${field[$name.owns]:-}; do
      if among "$thing" "${field[$other.owns]:-}"; then return 1; fi
    done
  done
}

# deal COUNT NAME... adds random names that fit to $chosen. Those chosen least often are the likeliest, so all get a turn.
deal() {
  local left name best lowest rank
  for ((left = $1; left > 0; left--)); do
    best='' lowest=0
    for name in "${@:2}"; do
      roll
      rank=$((${dealt[$name]:-0} * 20000 + rolled))
      if [[ ! $best ]] || ((rank < lowest)) && fits "$name"; then best=$name lowest=$rank; fi
    done
    [[ $best ]] || return 0
    chosen+=("$best")
    dealt[$best]=$((${dealt[$best]:-0} + 1))
  done
}

# plan COUNT prints the plan. Setups that need a restart are shared by a group. Every eighth group is on cp1.
plan() {
  local name number group node fault chosen shared slow=() quick=() pending=() static_pods=()
  for name in "${setups[@]}"; do
    if [[ ${field[$name.restart]:-} && ${field[$name.node]:-} == cp1 ]]; then
      static_pods+=("$name")
    elif [[ ${field[$name.restart]:-} ]]; then
      slow+=("$name")
    elif [[ ${field[$name.late]:-} ]]; then
      pending+=("$name")
    else
      quick+=("$name")
    fi
  done

  for ((number = 1; number <= $1; number++)); do
    group=$(((number - 1) / group_size + 1))
    if (((number - 1) % group_size == 0)); then
      node=w1 chosen=()
      ((group % 8)) || node=cp1
      deal 3 "${static_pods[@]}"
      deal $((6 - ${#chosen[@]})) "${slow[@]}"
      shared=("${chosen[@]}")
    fi
    chosen=("${shared[@]}") fault=
    if ((number % 2 == 0)); then
      deal 1 "${faults[@]}"
      fault=${chosen[-1]}
    fi
    deal 3 "${quick[@]}"
    roll
    deal $((rolled % 2)) "${pending[@]}"
    echo "$number|$group|$node|$(in_order "${shared[@]}")|$(in_order "${chosen[@]:${#shared[@]}}")|$fault"
  done
}
