#!/usr/bin/env bash
# Builds and runs examples/consumer outside the checkout, in each way that a project can take odefuse in.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
cp -r "$root/examples/consumer" .
cuda=$(command -v nvcc >/dev/null && echo ON || echo OFF)

consume() {
  "${cmake:-cmake}" -S consumer -B "$1" -G Ninja -DFROM="$1" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}" >/dev/null
  "${cmake:-cmake}" --build "$1" >"$1.log" || { cat "$1.log" && exit 1; }
  for program in "$1"/*consumer; do "$program"; done
  if grep -E -- ' -W(all|extra|error)| -march' "$1/compile_commands.json"; then
    echo "odefuse passed its own flags on to the consumer" && exit 1
  fi
  if grep -E -- 'nvcc.*-isystem[ =][^ ]*/prefix/include' "$1/compile_commands.json"; then
    echo "nvcc takes odefuse for a system header, in which it drops calls to host functions silently" && exit 1
  fi
}

# Installing needs no build, and the archive holds the same files.
cmake -S "$root" -B library -DBUILD_TESTING=OFF >/dev/null
cmake --install library --prefix prefix >/dev/null
(cd library && cpack >/dev/null) && tar xf library/odefuse-*.tar.gz
diff -r prefix odefuse-*/

# The working tree as a repository of its own, so that uncommitted changes are tested too.
mkdir repository && cp -r "$root"/{CMakeLists.txt,LICENSE,cmake,include} repository
git -C repository init -q -b main && git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.invalid commit -qm snapshot

consume installed -DCMAKE_PREFIX_PATH="$work/prefix" -DWITH_CUDA="$cuda"
python3 -m venv oldest && oldest/bin/pip install -q --disable-pip-version-check 'cmake==3.22.*'
rm -r installed
cmake=$work/oldest/bin/cmake consume installed -DCMAKE_PREFIX_PATH="$work/prefix" -DWITH_CUDA="$cuda"
consume git -DSOURCE="file://$work/repository" -DTAG=main -DWITH_CUDA="$cuda"
consume subdirectory -DSOURCE="$root"
c++ -std=c++20 -I "$root/include" consumer/main.cpp -pthread -o bare && ./bare
