name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.steps }}
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        steps:
          - style docs headers
          - tests
          - python
          - newest_jax
          - tidy
          - avx512 targets
          - package portability benchmarks
          - cuda12
          - sanitizers
          - libcxx
          - gcc13
          - gcc14
          - gcc15
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run ${{ matrix.steps }}
      - if: contains(matrix.steps, 'docs')
        uses: actions/upload-artifact@v4
        with:
          name: reference
          path: build/reference
