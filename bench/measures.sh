# shellcheck shell=bash
# The measurements of bench/compare. Runs in a directory that holds an installation and the workloads, and
# prints a line for each figure.
#
# usage: measures.sh ROUNDS PART...
set -uo pipefail
export LC_ALL=C
here=$PWD
library=$here/lib/libgyre.so

figure() { printf '%s\t%s\t%s\n' "$1" "$2" "$3"; }
calculate() { awk "BEGIN { print $1 }"; }

# Sets `launcher` to the words that run a command under a tool, at 1,000 Hz if it can.
choose() {
  case $1 in
    plain) launcher=(env) ;;
    preloaded) launcher=(env GYRE_OUTPUT="$here/profile.json.gz" LD_PRELOAD="$library") ;;
    "preloaded, no waits") launcher=(env GYRE_OUTPUT="$here/profile.json.gz" GYRE_WAITS=off LD_PRELOAD="$library") ;;
    "preloaded, other") launcher=(env GYRE_OUTPUT="$here/profile.json.gz" LD_PRELOAD="${OTHER_GYRE%/*}/../lib/libgyre.so") ;;
    gyre) launcher=("$here/bin/gyre" record -o "$here/profile.json.gz" --) ;;
    other) launcher=("$OTHER_GYRE" record -o "$here/profile.json.gz" --) ;;
    perf) launcher=(perf record -q -N -e cpu-clock:u -F 1000 --call-graph dwarf --user-callchains -o "$here/perf.data" --) ;;
    outside) launcher=("$here/bin/gyre" record --mode outside -o "$here/profile.json.gz" --) ;;
    gperftools) launcher=(env LD_PRELOAD=libprofiler.so.0 CPUPROFILE="$here/cpu.prof" CPUPROFILE_FREQUENCY=1000) ;;
    samply) launcher=("${SAMPLY:-samply}" record --save-only -o "$here/samply.json.gz" --) ;;
    py-spy) launcher=("$PY_SPY" record -r 1000 -f raw -o "$here/py-spy.txt" --) ;;
    "py-spy, native") launcher=("$PY_SPY" record -r 1000 --native -f raw -o "$here/py-spy.txt" --) ;;
    heaptrack) launcher=(heaptrack -o "$here/heaptrack.out") ;;
    "gyre, no waits") launcher=("$here/bin/gyre" record -o "$here/profile.json.gz" --waits off --) ;;
    "gyre, stopped") launcher=("$here/bin/gyre" record -o "$here/profile.json.gz" --start manual --) ;;
    "gyre, "*) launcher=("$here/bin/gyre" record -o "$here/profile.json.gz" --alloc "${1##* }" --) ;;
  esac
}

# The number of stacks that a tool really took in its last run.
stacks_taken() {
  case $1 in
    perf) perf report -i perf.data --stats 2>/dev/null | awk '/SAMPLE events/ { print $3; exit }' ;;
    gperftools) sed -n 's|^PROFILE: interrupts/evictions/bytes = \([0-9]*\).*|\1|p' errors.txt | paste -sd+ | xargs -I{} awk 'BEGIN { print {} }' ;;
    samply) zcat samply.json.gz | jq '[.threads[].samples.length] | add' ;;
  esac
}

# The CPU time, in nanoseconds, of all the threads of a process.
cpu_time_of() { awk '{ total += $1 } END { printf "%.0f\n", total }' /proc/"$1"/task/*/schedstat; }
collector_of() { bin/gyre status "$1" --json | jq .collector_pid; }
resident_kib() { awk '/^Rss/ { print $2 }' "/proc/$1/smaps_rollup"; }

# Runs a command, and sets `cpu` to its CPU seconds, and `peak` to its KiB, with all that it starts.
# As a subreaper it waits for detached processes too. `collector_cpu` and `collector_peak` are those of the last.
timed() {
  read -r _ cpu peak collector_cpu collector_peak < <(./stopwatch "$@" 3>&1 >output.txt 2>errors.txt)
}

stolen() { "$@" ./stall "${stall_seconds:-0.15}" 2>/dev/null | jq .stolen_percent; }

# median_of EXPRESSION: over the lines of turns.txt, in awk's words.
median_of() { awk "{ print $1 }" turns.txt | sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

# Tools take many short turns, since the cost of an interrupt drifts by more than gyre adds to it.
# shellcheck disable=SC2016
floor() {
  local interval tool empty
  for interval in 1000 100; do
    empty=(env "FLOOR_INTERVAL_US=$interval" LD_PRELOAD=./empty_handler.so)
    for _ in {1..15}; do
      echo "$(stolen env) $(stolen "${empty[@]}") $(stolen env FLOOR_TICKS=1 "${empty[@]}")" \
        "$(stolen bin/gyre record -i ${interval}us -o profile.json.gz --)"
    done >turns.txt
    figure "A sample at ${interval}us, µs" "empty handler" "$(median_of '($2 - $1)'" * $interval / 100")"
    figure "A sample at ${interval}us, µs" "empty handler at ticks too, more than that" "$(median_of '($3 - $2)'" * $interval / 100")"
    figure "A sample at ${interval}us, µs" "gyre, more than the first" "$(median_of '($4 - $2)'" * $interval / 100")"
    figure "Taken from a busy thread at ${interval}us, times the empty handler's" gyre "$(median_of '$4 / $2')"
  done
  for tool in plain gyre "gyre, stopped" perf gperftools; do
    choose "$tool"
    for _ in 1 2 3; do stolen "${launcher[@]}"; done >turns.txt
    figure "Taken from a busy thread at 1000us, %" "$tool" "$(median_of '$1')"
  done
}

# Prints the collector's share of a core over two seconds of a running program, which it then ends.
collector_share() {
  local program=$1 collector before start
  sleep 1.5
  collector=$(collector_of "$program")
  before=$(cpu_time_of "$collector") start=$EPOCHREALTIME
  sleep 2
  calculate "($(cpu_time_of "$collector") - $before) / 1e7 / ($EPOCHREALTIME - $start)"
  kill "$program"
}

collector() {
  GYRE_OUTPUT=profile.json.gz LD_PRELOAD=$library xz -T2 </dev/urandom >/dev/null &
  figure "Collector, % of a core" "two busy threads" "$(collector_share $!)"
  wait
  GYRE_START=manual LD_PRELOAD=$library ./puppet a=10000 &
  local program=$!
  ./puppet wait < <(sleep 1) &
  sleep 0.5
  figure "Resident memory that a stopped library adds, KiB" gyre $(($(resident_kib "$program") - $(resident_kib $!)))
  figure "Collector, % of a core" stopped "$(collector_share "$program")"
  wait
}

run_job() {
  case $1 in
    split) timed "${launcher[@]}" ./split 1.5 ;;
    build)
      printf 'all: %s\n%%.o: ; cc -O2 -c -x c /usr/include/stdlib.h -o $@\n' "$(echo {1..70}.o)" >Makefile
      timed "${launcher[@]}" make -r -B -j2
      ;;
    *) timed jobs/run.sh "$1" "${launcher[@]}" ;;
  esac
}

real_jobs() {
  local job tool plain_cpu
  for job in split python3 redis-server build; do
    for tool in plain gyre perf gperftools samply; do
      choose $tool
      if ! "${launcher[@]}" true >/dev/null 2>errors.txt; then
        figure "$job: CPU time, times plain" $tool "cannot run: $(grep -m1 . errors.txt | cut -c1-80)"
        continue
      fi
      run_job $job
      [[ $tool == plain ]] && plain_cpu=$cpu && continue
      figure "$job: CPU time, times plain" $tool "$(calculate "$cpu / $plain_cpu")"
      [[ $job == python3 ]] || continue
      rate=$(sed -n 's/.*real rate: \([0-9]*\).*/\1/p' errors.txt)
      figure "$job: real rate, Hz" $tool "${rate:-$(calculate "$(stacks_taken $tool) / $plain_cpu")}"
    done
  done
}

# The cost of following context switches.
switches() {
  local tool plain_own own plain_cpu
  for tool in plain gyre ${OTHER_GYRE:+other}; do
    choose "$tool"
    own=$("${launcher[@]}" ./ping_pong 2>/dev/null | jq .ns_per_round)
    run_job redis-server
    [[ $tool == plain ]] && plain_own=$own plain_cpu=$cpu && continue
    figure "Pipe ping-pong: its own CPU time, times plain" "$tool" "$(calculate "$own / $plain_own")"
    figure "redis-server: CPU time with the tool's, times plain" "$tool" "$(calculate "$cpu / $plain_cpu")"
  done
}

# time_to_file SCRIPT COMMAND...: the seconds from the end of a Python script until COMMAND has followed it.
time_to_file() {
  "${launcher[@]}" /usr/bin/python3 -c "$1
import os
os.write(1, b'%f' % time.time())
os._exit(0)" 2>/dev/null >end.txt && "${@:2}" >output.txt 2>&1 && calculate "$EPOCHREALTIME - $(<end.txt)"
}

answer() {
  local job='
import json, re, time
while time.process_time() < 5:
    re.findall(r"\d+", json.dumps(sorted(str(i * 7919 % 10007) for i in range(20000))))'
  choose gyre
  figure "From python3's end to a file with names, s" gyre "$(time_to_file "$job" true)"
  choose perf
  figure "From python3's end to a file with names, s" perf "$(time_to_file "$job" perf script -i perf.data)"
  figure "Size of that file, KB" gyre $(($(stat -c %s profile.json.gz) / 1000))
  figure "Size of that file, KB" perf $(($(stat -c %s perf.data) / 1000))
}

# The program reports its own CPU time, which includes the kernel's work of copying its stacks.
outside() {
  local tool plain_cpu own_cpu seconds job='
import json, re, time
for _ in range(150):
    re.findall(r"\d+", json.dumps(sorted(str(i * 7919 % 10007) for i in range(20000))))
open("own_cpu.txt", "w").write(str(time.process_time()))'
  for tool in plain outside perf; do
    choose $tool
    figure "From outside: taken from a busy thread, %" $tool "$(stall_seconds=0.7 stolen "${launcher[@]}")"
    if [[ $tool == perf ]]; then
      seconds=$(time_to_file "$job" perf script -i perf.data)
    else
      seconds=$(time_to_file "$job" true)
    fi
    own_cpu=$(<own_cpu.txt)
    [[ $tool == plain ]] && plain_cpu=$own_cpu && continue
    figure "From outside: python3's own CPU time, times plain" $tool "$(calculate "$own_cpu / $plain_cpu")"
    figure "From outside: from python3's end to a file with names, s" $tool "$seconds"
  done
}

# A marker's stack is taken by the same code as a sample's, and many of them can be timed.
python() {
  local job=(/usr/bin/python3 python/deep.py) plain tool with without
  stack_ns() { bin/gyre record --runtimes "$1" --start now -o /dev/null -- "${job[@]}" stacks 2>/dev/null; }
  with=$(stack_ns on) without=$(stack_ns off)
  figure "40 Python frames: added to a stack, ns" gyre "$(calculate "$with - $without")"
  plain=$("${job[@]}" job)
  for tool in gyre py-spy "py-spy, native"; do
    choose "$tool"
    figure "40 Python frames at 1 kHz: slowdown, %" "$tool" \
      "$(calculate "100 * $("${launcher[@]}" "${job[@]}" job 2>/dev/null | grep -m1 '^[0-9]') / $plain - 100")"
  done
}

# Ceph's client library has the DWARF. After the short job nearly all of the reading is still to do.
large_binary() {
  local seconds
  choose gyre
  for seconds in 0.2 5; do
    figure "From the end of a job in libceph-common to a file with names, s" "gyre, after $seconds s" "$(time_to_file "
import ctypes, time
rados, cluster = ctypes.CDLL('librados.so.2'), ctypes.c_void_p()
while time.process_time() < $seconds:
    rados.rados_create(ctypes.byref(cluster), None)
    rados.rados_shutdown(cluster)" zgrep -q src/common/config.cc profile.json.gz)"
  done
}

short_processes() {
  # shellcheck disable=SC2016
  local loop='start=$EPOCHREALTIME; for i in {1..300}; do /bin/true; done; echo "($EPOCHREALTIME - $start) / 0.3"'
  choose gyre
  figure "Added to a process that is forked and runs /bin/true, ms" gyre \
    "$(calculate "$("${launcher[@]}" bash -c "$loop" 2>/dev/null) - $(bash -c "$loop")")"
}

# While gyre is stopped, processes join and are followed, and nothing is sampled or named.
compiles() {
  local tool tools=(plain gyre ${OTHER_GYRE:+other} "gyre, no waits" "gyre, stopped" perf) column
  echo 'int one(void) { return 1; }' >tiny.c
  for _ in 1 2 3; do
    for tool in "${tools[@]}"; do
      choose "$tool"
      timed "${launcher[@]}" bash -c 'for i in {1..100}; do gcc -c tiny.c; done'
      echo "$cpu"
    done | xargs
  done >turns.txt
  for ((column = 2; column <= ${#tools[@]}; column++)); do
    figure "100 runs of gcc -c: all CPU time, times plain" "${tools[column - 1]}" "$(median_of "\$$column / \$1")"
  done
}

live_blocks() {
  local tool
  for tool in preloaded ${OTHER_GYRE:+"preloaded, other"}; do
    choose "$tool"
    timed "${launcher[@]}" GYRE_ALLOC=all ./bulk blocks 10000000
    figure "10 million live blocks: the collector's peak, MB" "$tool" $((collector_peak * 1024 / 1000000))
  done
}

address_space_kib() { awk '/^VmSize/ { print $2 }' "/proc/$1/status"; }

workers() {
  local tool plain_cpu program collector alone
  for tool in plain preloaded "preloaded, no waits" ${OTHER_GYRE:+"preloaded, other"} perf; do
    choose "$tool"
    timed "${launcher[@]}" ./bulk workers 300
    [[ $tool == plain ]] && plain_cpu=$cpu && continue
    figure "300 sleeping workers: CPU time added, s" "$tool" "$(calculate "$cpu - $plain_cpu")"
    [[ $tool == perf ]] || figure "300 sleeping workers: the file, MB" "$tool" "$(calculate "$(stat -c %s profile.json.gz) / 1e6")"
  done
  choose preloaded
  "${launcher[@]}" ./puppet a=200 sleep=800 exec ./bulk workers 100 &
  program=$!
  sleep 0.8
  collector=$(collector_of "$program")
  alone=$(address_space_kib "$collector")
  sleep 3
  figure "The collector's address space for a quiet child, MB" preloaded \
    "$(calculate "($(address_space_kib "$collector") - $alone) * 1024 / 1e6 / 100")"
  wait
}

spans() {
  local tool command
  for tool in preloaded ${OTHER_GYRE:+"preloaded, other"}; do
    choose "$tool"
    timed "${launcher[@]}" ./bulk spans 1000000
    figure "A million distinct spans: the collector's CPU time, s" "$tool" "$collector_cpu"
    figure "A million distinct spans: the collector's peak, MB" "$tool" $((collector_peak * 1024 / 1000000))
    [[ $tool == preloaded ]] && command=bin/gyre || command=$OTHER_GYRE
    timed "$command" report profile.json.gz
    figure "A million distinct spans: the report's CPU time, s" "$tool" "$cpu"
    figure "A million distinct spans: the report's peak, MB" "$tool" $((peak * 1024 / 1000000))
  done
}

pair_ns() { "$@" ./churn 4 2>/dev/null | jq .ns_per_pair; }

# shellcheck disable=SC2016
allocations() {
  local tool plain_cpu all_cpu
  for _ in {1..21}; do
    for tool in plain "gyre, off" "gyre, on"; do
      choose "$tool"
      pair_ns "${launcher[@]}"
    done | xargs
  done >turns.txt
  figure "churn: its own CPU time, times plain" "gyre, off" "$(median_of '$2 / $1')"
  figure "churn: its own CPU time, times plain" "gyre, on" "$(median_of '$3 / $1')"
  for tool in plain "gyre, all" heaptrack; do
    choose "$tool"
    timed "${launcher[@]}" ./churn
    [[ $tool == plain ]] && plain_cpu=$cpu && continue
    figure "churn: CPU time with the tool's, times plain" "$tool" "$(calculate "$cpu / $plain_cpu")"
    [[ $tool == "gyre, all" ]] && all_cpu=$cpu
  done
  figure "churn: CPU time with the tool's, times heaptrack's" "gyre, all" "$(calculate "$all_cpu / $cpu")"
}

# Four threads and one lock. With no waits recorded, what is left is the cost of the CPU samples.
locks() {
  local kind plain waits_off ours
  own_cpu() { "$@" ./locks contend "$kind" 1000000 2>/dev/null | jq .cpu_ms; }
  for kind in plain bare; do
    plain=$(own_cpu env)
    waits_off=$(own_cpu bin/gyre record --waits off -o profile.json.gz --)
    ours=$(own_cpu bin/gyre record -o profile.json.gz --)
    figure "Contended $kind lock: its own CPU time, times plain" gyre "$(calculate "$ours / $plain")"
    figure "Contended $kind lock: its own CPU time, times plain" "gyre, no waits" "$(calculate "$waits_off / $plain")"
  done
}

# scale WHAT SMALL_COMMAND LARGE_COMMAND: gyre's two processes and the program together.
scale() {
  local small_cpu small_peak
  choose gyre
  timed "${launcher[@]}" sh -c "$2"
  small_cpu=$cpu small_peak=$peak
  timed "${launcher[@]}" sh -c "$3"
  figure "Ten times the $1, as a factor" "CPU time" "$(calculate "$cpu / $small_cpu")"
  figure "Ten times the $1, as a factor" "peak memory" "$(calculate "$peak / $small_peak")"
}

scaling() {
  scale duration "./puppet wander=3000" "./puppet wander=30000"
  scale threads "./puppet crowd=200" "./puppet crowd=2000"
  scale processes "seq 100 | xargs -n1 true" "seq 1000 | xargs -n1 true"
  scale depth "./puppet deep=2000" "./puppet deep=20000"
}

# bench/compare runs these once, at the end.
heap() { :; }
runtimes() { :; }

for ((round = 1; round <= $1; round++)); do
  for part in "${@:2}"; do
    echo "round $round: $part" >&2
    "$part"
  done
done
