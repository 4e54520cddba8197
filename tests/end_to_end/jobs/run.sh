#!/bin/sh
# shellcheck disable=SC2016
# Gives a program about two seconds of work in the current directory. What it prints is the same each time.
#
# usage: run.sh perl|python3|xz|sqlite3|redis-server|x264|gmp|node|go|cgo [LAUNCHER...]
# Only the program itself is run through LAUNCHER, such as `gyre record --`.
set -eu
job=$1
shift
here=$(dirname "$0")

case $job in
  perl)
    "$@" /usr/bin/perl -e '
      my %counts;
      for my $i (1 .. 1_000_000) { $counts{$1}++ if sprintf("key-%x-%d", $i * 7919 % 65521, $i) =~ /-(\w+)-/ }
      print((sort { $counts{$a} <=> $counts{$b} or $a cmp $b } keys %counts)[0], "\n")'
    ;;
  python3)
    "$@" /usr/bin/python3 -c '
import hashlib, json, re, zlib
digest = hashlib.sha256()
for size in range(4000, 4150):
    text = json.dumps([{"id": i, "name": f"user{i * size}"} for i in range(size)])
    names = sorted(re.findall(r"user\d+", text)) + [row["name"] for row in json.loads(text)]
    digest.update(zlib.compress("".join(names).encode()))
print(digest.hexdigest())'
    ;;
  xz)
    seq 500000 | "$@" /usr/bin/xz -T2 --block-size=1MiB | cksum
    ;;
  sqlite3)
    "$@" /usr/bin/sqlite3 :memory: "
      CREATE TABLE sales AS SELECT value AS id, printf('item-%d', value * 7919 % 50021) AS item FROM generate_series(1, 1000000);
      CREATE INDEX by_item ON sales(item);
      SELECT count(*), max(total) FROM (SELECT sum(id) AS total FROM sales WHERE item LIKE '%1%' GROUP BY item);"
    ;;
  redis-server)
    "$@" /usr/bin/redis-server --port 0 --unixsocket redis.sock --save '' --logfile redis.log &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do
      kill -0 $!
      sleep 0.05
    done
    redis-benchmark -s redis.sock -n 200000 -P 16 -r 100000 -t set,get,lpush,zadd >/dev/null
    redis-cli -s redis.sock llen mylist
    redis-cli -s redis.sock shutdown nosave
    wait $!
    ;;
  x264)
    # The bytes of a program make frames with both flat and noisy parts.
    "$@" /usr/bin/x264 --quiet --no-progress --threads 2 --demuxer raw --input-res 320x240 --frames 50 \
      -o video.264 /usr/bin/python3 2>/dev/null
    cksum video.264
    ;;
  gmp)
    cc -O2 -o big_numbers "$here/big_numbers.c" -lgmp
    "$@" ./big_numbers
    ;;
  node)
    "$@" node -e '
      const { Worker } = require("worker_threads");
      const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
      const worker = new Worker(`const fib = ${fib}; process.exit(fib(36) % 100)`, { eval: true });
      worker.on("exit", (code) => (process.exitCode = code === 52 ? 0 : 1));
      const child = require("child_process").execFileSync("echo", ["child"]);
      require("zlib").gzip(Buffer.alloc(1 << 24, "text"), (_, packed) => console.log(fib(37), packed.length, `${child}`));'
    ;;
  go | cgo)
    if [ "$job" = cgo ]; then
      CGO_ENABLED=1 go build -o scheduler "$here/scheduler.go" "$here/work_in_c.go"
    else
      # A plain Go executable is static. This one goes through the loader, and so is preloaded.
      CGO_ENABLED=0 go build -buildmode=pie -o scheduler "$here/scheduler.go"
    fi
    "$@" ./scheduler
    ;;
  *)
    echo "no job named $job" >&2
    exit 2
    ;;
esac
