# shellcheck shell=bash
# How to cross-compile for aarch64. Debian's arm64 packages are only unpacked under the build directory, so the
# machine's own stay as they are. Source common.sh first.

# shellcheck disable=SC2154
cross=$root/build/aarch64
sysroot=$cross/sysroot
# For the programs that the tests profile.
more_libraries=(libjemalloc-dev liburing-dev musl-dev)

# arm64_apt COMMAND... runs apt-get on the machine's sources, as if on an arm64 system with nothing installed.
arm64_apt() {
  mkdir -p "$cross"/apt/{lists,archives}/partial
  touch "$cross/apt/status"
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State="$cross/apt" -o Dir::State::status="$cross/apt/status" -o Dir::Cache="$cross/apt" \
    -o Acquire::Languages=none -o Acquire::Retries=3 "$@" </dev/null
}

# unpack_arm64 DIRECTORY PACKAGE... unpacks the packages and all that they depend on, and runs none of their scripts.
# It lists them in the directory's dpkg database, where the notices look for the owners of files.
unpack_arm64() {
  local target=$1 package name
  shift
  [[ $(cat "$target/.packages" 2>/dev/null) == "$*" ]] && return
  # One source that cannot be reached fails the update, though the others may have all that is needed.
  arm64_apt update >&2 || true
  arm64_apt install --download-only --no-install-recommends "$@" >&2
  mkdir -p "$target/var/lib/dpkg/info"
  for package in "$cross"/apt/archives/*.deb; do
    name=$(dpkg-deb --field "$package" Package)
    dpkg-deb --fsys-tarfile "$package" | tar -xv --keep-directory-symlink -C "$target" |
      sed 's|^\.||; s|/$||; /^$/d' >"$target/var/lib/dpkg/info/$name.list"
    dpkg-deb --field "$package" Package Source Version Architecture Maintainer Description
    printf 'Status: install ok installed\n\n'
    rm "$package"
  done >"$target/var/lib/dpkg/status"
  echo "$*" >"$target/.packages"
}

# cross_configure DIRECTORY [CMAKE_OPTION...] installs what a build for aarch64 needs, and sets `build` to its tree.
cross_configure() {
  local libraries link
  install_packages cmake ninja-build pkg-config g++-aarch64-linux-gnu qemu-user
  mapfile -t libraries < <(printf '%s\n' "${build_packages[@]}" | grep -e '-dev$')
  unpack_arm64 "$sysroot" "${libraries[@]}" libbenchmark-dev libgmock-dev librapidcheck-dev "${more_libraries[@]}"
  # An absolute link would lead out of the sysroot.
  while read -r link; do ln -sfnr "$sysroot$(readlink "$link")" "$link"; done < <(find "$sysroot" -lname '/*')
  build=$cross/$1
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=WARNING \
    --toolchain "$root/platform/cpu/aarch64/toolchain.cmake" -DCMAKE_SYSROOT="$sysroot" "${@:2}" >&2
}
