# shellcheck shell=bash
# What the scripts share: the Debian packages that each job needs, and how to build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

build_packages=(
  g++ cmake ninja-build pkg-config
  libabsl-dev libboost-dev libbz2-dev libcapstone-dev libcli11-dev libdeflate-dev libdw-dev libelf-dev
  libfmt-dev libiberty-dev liblzma-dev libncurses-dev libprotozero-dev libzstd-dev rapidjson-dev zlib1g-dev
)
# shellcheck disable=SC2034
test_packages=(
  libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev
  chromium curl debuginfod gdb golang-go make nodejs npm perl procps python3 redis-server sqlite3 stress-ng
  liburing-dev musl-tools runsc strace rustc time valgrind xz-utils
  bash-completion binutils-aarch64-linux-gnu binutils-gold clang dpkg-dev dwz file git libc6-dbg llvm man-db nasm tmux zsh
  libboost-context-dev libgmp-dev libpython3-dev libunwind-dev gunicorn python3-numpy x264
  default-jdk-headless php-cli ruby
  heaptrack libjemalloc-dev libmimalloc-dev libtcmalloc-minimal4
)

# Installs those of the named packages that are missing. A package that provides another counts as
# both: some builds of Node.js bring their own npm, and conflict with Debian's.
install_packages() {
  local present package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed for you. Debian's names for what is needed: $*" >&2
    return
  fi
  present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides} \n' |
    sed -n 's/,/ /g; s/^installed//p')
  for package in "$@"; do
    [[ $present == *" $package "* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One source that cannot be reached fails the update, though the others may have all that is needed.
  "${apt[@]}" update </dev/null >&2 || true
  "${apt[@]}" install --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Debian's libc++ headers cannot be installed beside libunwind-dev, which other tests need. So they are unpacked
# into the build tree.
unpack_libcxx() {
  [[ -d $build/libc++ ]] && return
  local version scratch package
  version=$(clang -dumpversion | cut -d. -f1)
  mkdir -p "$build"
  scratch=$(mktemp -d "$build/packages-XXXXXX")
  (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "libc++-$version-dev" "libc++abi-$version-dev" >&2)
  for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$scratch"; done
  mv "$scratch/usr/lib/llvm-$version" "$build/libc++"
  rm -rf "$scratch"
}

# Installs all that the tests need but the packages of npm.
install_for_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  unpack_libcxx
}

install_node_modules() {
  [[ $root/node_modules/.package-lock.json -nt $root/package-lock.json ]] ||
    (cd "$root" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
}

# conda_prefix NAME PACKAGE... prints a directory in which micromamba has installed the packages from conda-forge.
# It is under $CONDA_PREFIXES, which an unprivileged user must be able to read.
conda_prefix() {
  local all=${CONDA_PREFIXES:-${TMPDIR:-/tmp}/gyre-conda-$EUID}
  mkdir -p "$all"
  [[ -O $all ]] || { echo "$all belongs to another user; set CONDA_PREFIXES" >&2; return 1; }
  if [[ ! -d $all/$1/bin ]]; then
    micromamba create --quiet --yes --prefix "$all/$1" --override-channels --channel conda-forge "${@:2}" >&2 || return
    chmod -R a+rX "$all"
  fi
  echo "$all/$1"
}

# configure [CMAKE_OPTION...] installs what the build needs, and keeps an existing tree's generator.
configure() {
  install_packages "${build_packages[@]}"
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=WARNING "$@" >&2
}

# compile TARGET...
compile() {
  cmake --build "$build" --parallel "$(nproc)" --target "$@" </dev/null >&2
}

# compile_with_tests TARGET...
compile_with_tests() {
  install_for_tests
  configure -DBUILD_TESTING=ON
  compile "$@"
}

# Installs gyre under $stage, a directory that goes when the script ends, and changes to it. A command
# after "${as_user[@]}" is unprivileged, and can write there.
# shellcheck disable=SC2034
stage_installation() {
  stage=$(mktemp -d /tmp/gyre-XXXXXX)
  trap 'rm -rf "$stage"' EXIT
  cmake --install "$build" --prefix "$stage" >/dev/null
  cd "$stage" || exit
  as_user=(env HOME="$stage" PATH=/usr/sbin:/usr/bin)
  if ((EUID == 0)); then
    chown nobody "$stage"
    as_user+=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
  fi
}
