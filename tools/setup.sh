# Helpers of ./dev and .ci/run, which source this from the root of the checkout.

python=$PWD/build/venv/bin/python
# A compiler takes up to 2 GB.
jobs=$(getconf _NPROCESSORS_ONLN)
if [[ -r /proc/meminfo ]]; then
  jobs=$(awk -v cores="$(nproc)" '/MemTotal/ { n = int($2 / 2e6); print n < 1 ? 1 : n < cores ? n : cores }' /proc/meminfo)
fi
# With huge pages the compilers take about a tenth less time.
compiler_tunables=glibc.malloc.hugetlb=1
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then PATH=$PATH:/usr/local/cuda/bin; fi

fail() {
  echo "error: $*" >&2
  exit 1
}

# Installs the Debian packages that are missing. Elsewhere it names them, and the build says if one is lacking.
need() {
  if ! command -v apt-get >/dev/null; then
    echo "This needs your system's equivalents of the Debian packages: $*"
    return
  fi
  local missing=() package sudo=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then return; fi
  echo "Missing, and now being installed: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "ask an administrator to run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Tools that came some other way, such as a cluster's modules, are left alone.
need_toolchain() {
  command -v "${CXX:-c++}" >/dev/null || need g++
  command -v cmake >/dev/null || need cmake
  command -v ninja >/dev/null || need ninja-build
}

# Installs a requirements file into build/venv.
need_python() {
  local installed=build/venv/installed-${1//\//-}
  if cmp -s "$1" "$installed"; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || need python3 python3-venv
  echo "Installing the Python packages of $1 into build/venv"
  [[ -x $python ]] || python3 -m venv build/venv
  "$python" -m pip install -q --disable-pip-version-check -r "$1"
  cp "$1" "$installed"
}

# configure PRESET [CMake arguments]
configure() {
  cmake --preset "$1" --log-level=WARNING --no-warn-unused-cli ${ODEFUSE_WERROR:+-DODEFUSE_WERROR=ON} "${@:2}" >/dev/null
}

# build PRESET TARGET [CMake arguments]
build() { configure "$1" "${@:3}" && GLIBC_TUNABLES=$compiler_tunables cmake --build "build/$1" --target $2 -j "$jobs"; }

# run_ctest FOLDER-IN-BUILD [ctest arguments]
run_ctest() { ctest --test-dir "build/$1" -j "$jobs" --output-on-failure "${@:2}"; }
