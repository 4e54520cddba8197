#!/bin/sh
# Builds programs/ in each of the ways in which Go programs are built.
#
# usage: build_programs.sh GO DIRECTORY
set -eu
go=$1
out=$2
cd "$(dirname "$0")/programs"
export GOCACHE="${GOCACHE:-$out/cache}" GOFLAGS='' GOTOOLCHAIN=local GO111MODULE=on CC="${CC:-cc}"

# build NAME CGO_ENABLED [FLAG...]
build() {
  name=$1 cgo=$2
  shift 2
  # Stamping the version would run git, which refuses another user's checkout. Go 1.17 has no such flag.
  if "$go" help build | grep -q -e -buildvcs; then set -- -buildvcs=false "$@"; fi
  CGO_ENABLED=$cgo "$go" build -o "$out/$name" "$@" .
}

build plain 0
build stripped 0 -ldflags='-s -w'
build pie 0 -buildmode=pie
build cgo 1
build cgo_static 1 -ldflags='-extldflags -static'
# The system's linker leaves Go's table without a section of its own.
build cgo_pie 1 -buildmode=pie
touch "$out/built"
