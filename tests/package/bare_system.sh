#!/bin/sh
# shellcheck disable=SC2016
# What a user does first with the archive in /opt/gyre, using only programs that the smallest Debian has.
set -eu
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT

# expect PATTERN COMMAND...
expect() {
  pattern=$1
  shift
  "$@" >output.txt 2>&1 && grep -Eq "$pattern" output.txt && return
  echo "expected '$pattern' from: $*" >&2
  head -n 40 output.txt >&2
  return 1
}

# At least 95% of the stacks must go back to perl's main loop.
expect_whole_stacks() {
  gyre report "$1" -m cpu --format folded >stacks.txt
  expect whole awk '
    /^\[not sampled\]/ { next }
    { all += $NF }
    /^_start;__libc_start_main;.*main;perl_(run|parse)/ { whole += $NF }
    END { print (all > 2e8 && whole > 0.95 * all ? "whole" : whole " of " all) }' stacks.txt
}

work='$text{$_ % 1000} = sprintf("%d", $_) for 1 .. 20000'

GYRE_OUTPUT=preloaded.json.gz LD_PRELOAD=/opt/gyre/lib/libgyre.so perl -e "until ((times)[0] > 0.5) { $work }"
expect_whole_stacks preloaded.json.gz

# sort has several threads.
seq 1000000 >numbers.txt
expect 'from [3-9] threads in 2 processes' \
  gyre record -o recorded.json.gz -- sh -c 'sort -n --parallel=2 -S 200M numbers.txt >sorted.txt; true'
expect '^(clone|libc)[^;]*;[^;]*;sort\+' gyre report recorded.json.gz --format folded
cmp numbers.txt sorted.txt

# It keeps 3,000 strings of 5,000 bytes, and has freed as many.
mkfifo ready
perl -e 'my @kept = map { "x" x 5000 } 1 .. 6000; undef $kept[2 * $_] for 0 .. 2999;
  syswrite STDOUT, "\n"; until (-e "stop") { '"$work"' }' >ready &
perl=$!
trap 'touch stop; wait; rm -rf "$PWD"' EXIT
read -r _ <ready
expect '^gyre: attached to process [0-9]+ with a pause' gyre record -p "$perl" -d 2s -o attached.json.gz
grep -q libgyre.so "/proc/$perl/maps"
expect_whole_stacks attached.json.gz
gyre heap snapshot "$perl" -o perl.heapsnapshot 2>/dev/null
gyre heap summary perl.heapsnapshot --top 1000 >classes.txt
expect '^300[0-9]$' awk '/^$/ && strings { exit } / 5016 bytes/ { strings += $1 } END { print strings }' classes.txt
touch stop
wait "$perl"
echo "passed with $(getconf GNU_LIBC_VERSION)"
