# shellcheck shell=bash
# Reads setups.txt and faults.txt.

declare -A field # by NAME.KEY; a key that is repeated has several lines
# shellcheck disable=SC2034
setups=() faults=()

# read_entries FILE LIST adds the names of the file's entries to the array LIST.
read_entries() {
  local -n names=$2
  local key value name
  while read -r key value; do
    case $key in
    '' | '#'*) ;;
    \[*\])
      name=${key:1:-1}
      names+=("$name")
      ;;
    about | source | node | owns | restart | apply | late | probe | costs | revert | cured | files | mask | reaches)
      field[$name.$key]+=${field[$name.$key]:+$'\n'}$value
      ;;
    *)
      echo "$1: $name has the unknown field $key" >&2
      exit 2
      ;;
    esac
  done <"$1"
}

read_entries "${BASH_SOURCE[0]%/*}/setups.txt" setups
read_entries "${BASH_SOURCE[0]%/*}/faults.txt" faults

# among WORD WORD... tells whether the first word is one of the others.
among() { [[ " ${*:2} " == *" $1 "* ]]; }

# in_order NAME... prints these setups in the order of the file.
in_order() {
  local name found=()
  for name in "${setups[@]}"; do
    if among "$name" "$@"; then found+=("$name"); fi
  done
  echo "${found[*]}"
}
