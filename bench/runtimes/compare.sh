#!/usr/bin/env bash
# What each runtime's frames add to the taking of a stack. A program allocates under 40 frames with `--alloc all`,
# with and without `--runtimes`, and the least time of five runs counts.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
gyre=$here/../../build/bin/gyre
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
javac -d "$scratch" "$here/Deep.java" 2>"$scratch/warnings"

# least_time on|off COMMAND...
least_time() {
  for _ in 1 2 3 4 5; do
    "$gyre" record --alloc all --runtimes "$1" -o "$scratch/profile.json" -- "${@:2}" 2>"$scratch/summary"
  done | sort -n | sed -n 1p
}

compare() {
  local on off
  on=$(least_time on "${@:2}")
  off=$(least_time off "${@:2}")
  printf '%-10s %5d ns an allocation, and %5d without its frames: %+d ns\n' "$1" "$on" "$off" $((on - off))
}

compare Java java -cp "$scratch" Deep
compare JavaScript node "$here/deep.js"
compare Ruby ruby "$here/deep.rb"
USE_ZEND_ALLOC=0 compare PHP php "$here/deep.php"
