# The steps of ./dev gpu, which sources this. Each runs alone, and writes its results as it goes.

gpu_build=${ODEFUSE_GPU_BUILD:-build/gpu}
gpu_results=${ODEFUSE_RESULTS:-$gpu_build/results}
# A GPU is often had for minutes only, so every step but the build is stopped after this long.
gpu_step_seconds=${ODEFUSE_STEP_SECONDS:-350}

# in_time LOG COMMAND...: runs a command within what is left of the step's time, and keeps its output.
in_time() {
  local left=$((gpu_deadline - SECONDS)) status=124
  if ((left > 0)); then
    timeout --kill-after=5 "$left" "${@:2}" </dev/null 2>&1 | tee "$gpu_results/$1.log"
    status=${PIPESTATUS[0]}
  fi
  if ((status == 124)); then echo "Out of time in $1, after $gpu_step_seconds s; see CONTRIBUTING.md for running parts of a step."; fi
  return "$status"
}

gpu_step_build() {
  command -v nvcc >/dev/null || fail "nvcc is not on the PATH; install the CUDA toolkit, or load its module"
  [[ -d deps ]] || run_deps
  local generator="Unix Makefiles"
  if command -v ninja >/dev/null; then generator=Ninja; fi
  # Cantera writes the functor of the gri30 benchmark.
  local with_cantera
  with_cantera=$(command -v "$python" || command -v python3 || true)
  build gpu "${ODEFUSE_GPU_TARGET:-all}" -G "$generator" -DODEFUSE_DEPS="$PWD/deps" -DODEFUSE_PYTHON="$with_cantera" \
    -DODEFUSE_JAX=OFF 2>&1 | tee "$gpu_results/build.log"
}

# Each test has a context and stack frames of its own, which take up to 3 GB.
gpu_step_tests() {
  in_time tests ctest --test-dir "$gpu_build" -j 4 --output-on-failure --no-tests=error -R "${1:-.}"
}

gpu_step_sanitizer() {
  in_time sanitizer compute-sanitizer --error-exitcode 1 "$gpu_build/tests/cuda_tests" \
    --gtest_filter="${1:-Output/*:Events/*:Switching/*:Derivatives/*:Reference/*.Pollu:CudaRuntime.Inputs*:CudaRuntime.Spans*}"
}

# Each part is a process of its own, as a kernel that fails takes its context with it.
gpu_step_benchmarks() {
  local part name status=0
  for part in ${1:-sweep/fixed sweep/adaptive race/boltzmann/ race/boltzmann30000 race/gri30 race/pollu race/lorenz demo}; do
    name=${part//[^[:alnum:]]/-}
    if [[ $part == demo ]]; then
      in_time demo "$gpu_build/examples/boltzmann_demo" || status=1
    else
      in_time "$name" "$gpu_build/benchmarks/gpu_benchmark" --benchmark_filter="^$part" --benchmark_out="$gpu_results/$name.json" \
        --benchmark_min_time=0.1 --benchmark_repetitions=3 || status=1
    fi
  done
  return $status
}

have_jax() {
  # JAX would otherwise take most of the memory, and leave none to torch or to another test.
  export XLA_PYTHON_CLIENT_PREALLOCATE=false
  python3 -c 'import diffrax, jax; jax.devices("gpu")' 2>/dev/null && return
  echo "python3 lacks diffrax or a GPU build of JAX, so this step is left out."
  return 1
}

# Nearly all of its time is nvcc's, which pytest-xdist can share out: PYTEST_ADDOPTS="-n 12".
gpu_step_python() {
  have_jax || return 0
  PYTHONPATH=python in_time python python3 -m pytest -v -p no:cacheprovider -k "${1:-}" tests/python/test_{options,programs,transforms}.py
}

gpu_step_peers() {
  have_jax || return 0
  in_time peers python3 -m benchmarks.python_peers "$gpu_results" --gpu ${1:+"$1"}
}

gpu_step_report() { python3 -m benchmarks.report "$gpu_results" | tee "$gpu_results/report.md"; }

# Says why there is no GPU, if there is none. A benchmark that cannot even start is an error.
have_gpu() {
  local program=$gpu_build/benchmarks/gpu_benchmark said status=0
  [[ -x $program ]] || fail "$program is not built; run ./dev gpu build"
  said=$("$program" --benchmark_list_tests 2>&1) || status=$?
  ((status == 0 || status == 77)) || fail "$program does not start: $said"
  if ((status == 77)); then echo "$said"; fi
  ((status == 0))
}

# A step that fails does not stop the later ones, unless it is the build.
run_gpu() {
  local step failed=() asked=$#
  (($# > 0)) || set -- build tests python sanitizer benchmarks peers report
  for step in "$@"; do
    declare -F "gpu_step_${step%%:*}" >/dev/null || fail "there is no step ${step%%:*}; see ./dev help"
  done
  mkdir -p "$gpu_results"
  if ((asked == 0)); then rm -f "$gpu_results"/{sweep,race,peers}-*.json; fi
  for step in "$@"; do
    echo "== $step, after $SECONDS s"
    if [[ $step == build ]]; then
      gpu_step_build
      continue
    fi
    if [[ $step != report ]] && ! have_gpu; then
      echo "Without a GPU, the steps from $step on are skipped."
      break
    fi
    gpu_deadline=$((SECONDS + gpu_step_seconds))
    "gpu_step_${step%%:*}" "$([[ $step != *:* ]] || echo "${step#*:}")" || failed+=("$step")
  done
  ((${#failed[@]} == 0)) || fail "these steps failed: ${failed[*]}; their output is in $gpu_results"
  echo "The results are in $gpu_results"
}
