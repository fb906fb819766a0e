#!/usr/bin/env bash
# Installs the Python package from a git URL, outside the checkout, and runs its example there.
# The argument is a Python that has JAX and diffrax.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

# The working tree as a repository of its own, so that uncommitted changes are tested too.
mkdir repository && cp -r "$root"/{.gitignore,CMakeLists.txt,LICENSE,docs,include,pyproject.toml,python} repository
git -C repository init -q -b main && git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.invalid commit -qm snapshot

pip=("$1" -m pip -q --disable-pip-version-check)
"${pip[@]}" wheel --no-deps "git+file://$work/repository"
rm -rf repository
"${pip[@]}" install --no-deps --target installed odefuse-*.whl
cp "$root/examples/jax/drop_in.py" .
JAX_PLATFORMS=cpu PYTHONPATH=installed ODEFUSE_CACHE=cache "$1" drop_in.py
