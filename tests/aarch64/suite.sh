#!/bin/bash
# Runs test programs in the guest that scripts/test-aarch64 boots, each test in a process of its own.
#
# usage: suite.sh [FOLDER[:FILTER]...]      a folder of tests/, and a GoogleTest filter
#
# Of several guests, each runs its share.
# shellcheck disable=SC2154
set -u
(($# > 0)) || set -- python api agent stacks end_to_end attach go runtimes heap hosts
mapfile -t left_out < <(sed 's/#.*//' "$(dirname "$0")/left_out.txt" | xargs -n1)

# Debian's kernel keeps perf from those who lack this capability.
as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups --inh-caps=+sys_admin --ambient-caps=+sys_admin)
declare -A counts=([passed]=0 [failed]=0 [skipped]=0 [left out]=0)

# run_test PROGRAM NAME sets `outcome`. A test that a user has to skip is tried again as root.
run_test() {
  local pattern output status
  outcome='left out'
  for pattern in "${left_out[@]}"; do
    # shellcheck disable=SC2053
    [[ $2 != $pattern ]] || return
  done
  output=$("${as_user[@]}" timeout 300 "$1" --gtest_filter="$2" 2>&1)
  status=$?
  if [[ $output == *'[  SKIPPED ]'*  && $output == *root* ]]; then
    output=$(timeout 300 "$1" --gtest_filter="$2" 2>&1)
    status=$?
  fi
  outcome=passed
  [[ $output != *'[  SKIPPED ]'* ]] || outcome=skipped
  ((status == 0)) || outcome=failed
  [[ $outcome == passed ]] || sed '1,/^\[ RUN/d; /^\[  [FS]/,$d; s/^/    /' <<<"$output" | head -n 40
}

# All the hosts share one copy of gyre, which the emulator then translates only once.
run_hosts() {
  outcome=passed
  "${as_user[@]}" "$build/tests/hosts/soak/soak_hosts" --planned "$guest" "$guests" || outcome=failed
  echo "$outcome: the hosts"
  counts[$outcome]=$((${counts[$outcome]} + 1))
}

cd /tmp || exit
index=0
for part in "$@"; do
  if [[ $part == hosts ]]; then
    run_hosts
    continue
  fi
  [[ $part == *:* ]] || part+=':*'
  # glibc's unwind table for lazy binding is wrong at two instructions, and these tests stop at each.
  if [[ $part == stacks:* ]]; then export LD_BIND_NOW=1; else unset LD_BIND_NOW; fi
  program=$build/tests/${part%%:*}/${part%%:*}_test
  tests=$("$program" --gtest_list_tests --gtest_filter="${part#*:}" | awk '/^[A-Za-z].*\./ { suite = $1 } /^  / { print suite $1 }')
  [[ -n $tests ]] || { echo "$part has no tests"; exit 1; }
  for name in $tests; do
    ((index++ % guests == guest)) || continue
    run_test "$program" "$name"
    echo "$outcome: $name"
    counts[$outcome]=$((${counts[$outcome]} + 1))
  done
done
for outcome in passed skipped 'left out' failed; do echo "${counts[$outcome]} $outcome"; done
((counts[failed] == 0))
