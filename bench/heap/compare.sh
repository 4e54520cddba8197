#!/usr/bin/env bash
# Measures `gyre heap summary` beside memlab on a Node snapshot, the pause of a snapshot of a native heap, and
# the time that types add to a snapshot.
# Needs GNU time and a build with the workloads, and installs memlab in a temporary directory.
#
# usage: bench/heap/compare.sh [SESSIONS]      500000 sessions give a snapshot of over 200 MB
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
gyre=$root/build/bin/gyre
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# measure NAME COMMAND... leaves its seconds, kilobytes and CPU seconds in NAME.cost, and its output in NAME.out.
measure() {
  local name=$1
  shift
  command time -f '%e %M %U %S' -o "$scratch/$name.cost" "$@" >"$scratch/$name.out"
}

compare_summary() {
  local snapshot=$scratch/node.heapsnapshot
  npm install --prefix "$scratch" --ignore-scripts --no-audit --no-fund --loglevel=error @memlab/core@2.0.7 >&2
  node --max-old-space-size=8000 "$root/tests/heap/programs/leak.js" "$snapshot" "${1:-500000}"
  measure gyre "$gyre" heap summary "$snapshot"
  measure memlab env NODE_PATH="$scratch/node_modules" \
    node --max-old-space-size=16000 "$root/bench/heap/memlab_summary.js" "$snapshot"
  echo "a Node snapshot of $(($(stat -c %s "$snapshot") / 1000000)) MB"
  paste "$scratch/gyre.cost" "$scratch/memlab.cost" | awk '{
    printf "  gyre    %5.1f s  %5.1f s of CPU  %5d MiB\n", $1, $3 + $4, $2 / 1024
    printf "  memlab  %5.1f s  %5.1f s of CPU  %5d MiB\n", $5, $7 + $8, $6 / 1024
    printf "  gyre is %.1f times as fast, in %.2f of the memory\n", $5 / $1, $2 / $6 }'
  echo "  LeakRegistry retains $(tail -n 1 "$scratch/memlab.out") bytes by memlab, and" \
    "$("$gyre" heap summary "$snapshot" --class LeakRegistry --json | grep -oP '"retained":\K\d+') by gyre"
}

measure_pause() {
  coproc hoard { exec "$root/build/workloads/hoard" 270000; }
  local pid=$! input=${hoard[1]}
  read -r -u "${hoard[0]}"
  echo "a native heap of 1 GB"
  "$gyre" heap snapshot "$pid" -o "$scratch/native.heapsnapshot" 2>&1 | sed 's/.*heapsnapshot: /  /'
  exec {input}>&-
  wait "$pid"
}

# snapshot_of NAME PROGRAM BLOCKS
snapshot_of() {
  coproc list { NODES=$3 exec "$2"; }
  local pid=$! input=${list[1]}
  read -r -u "${list[0]}"
  measure "$1" "$gyre" heap snapshot "$pid" -o "$scratch/$1.heapsnapshot" 2>&1 | grep -o 'paused for [0-9]* ms' >"$scratch/$1.pause"
  exec {input}>&-
  wait "$pid"
}

measure_typing() {
  local program=$root/build/tests/heap/programs/typed_c blocks name
  objcopy --strip-debug "$program" "$scratch/bare"
  for blocks in 1000000 10000000; do
    echo "a list of $blocks blocks, with the writing of the file"
    snapshot_of typed "$program" "$blocks"
    snapshot_of untyped "$scratch/bare" "$blocks"
    for name in typed untyped; do
      paste "$scratch/$name.cost" "$scratch/$name.pause" |
        awk -v name=$name '{ printf "  %-8s %5.1f s  %5d MiB  paused for %d ms\n", name, $1, $2 / 1024, $7 }'
    done
  done
}

compare_summary "$@"
measure_pause
measure_typing
