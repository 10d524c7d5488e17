#!/usr/bin/env bash
# Builds, tests, sanitizes and times the CUDA backend on a GPU machine, with no network.
#   tools/gpu_check.sh LOGS [STAGE...]
# The stages are build, tests, sanitizer, kernels and steps; by default all. It needs build/deps
# from stage_gpu_deps.sh, and a python3 with PyTorch. The status is 1 if a stage failed, and 2 if
# all passed but a speed target was missed.
#   RETAPE_CHECK_SECONDS  the limit for the whole run; by default 580
#   RETAPE_CMAKE_FLAGS    more arguments for configuring
set -uo pipefail

build=build/gpu-check
deadline=${RETAPE_CHECK_SECONDS:-580}
# The seconds that earlier stages must leave for each. A stage may take all that later ones do not.
declare -A reserved=([build]=0 [tests]=90 [sanitizer]=90 [kernels]=15 [steps]=130)
sanitizer_tools=(memcheck racecheck initcheck synccheck)

fail() {
  echo "gpu_check.sh: $*" >&2
  exit 1
}

# The jobs. Each runs in a process of its own, under a time limit.

configure() {
  local extra
  read -ra extra <<<"${RETAPE_CMAKE_FLAGS:-}"
  # Warnings are CI's concern: another compiler's must not stop this run.
  cmake -S . -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$PWD/build/deps" \
    -DRETAPE_USE_CUDA=ON -DRETAPE_USE_ONEDNN=OFF -DRETAPE_TEST_EMULATED=OFF \
    -DRETAPE_UNITY_TESTS=OFF -DCMAKE_REQUIRE_FIND_PACKAGE_CudnnFrontend=ON -DCMAKE_CXX_FLAGS=-w \
    -DCMAKE_CUDA_FLAGS='-w -Xcompiler=-w -lineinfo --split-compile=4' "${extra[@]}" "$@"
}

job_build() {
  rm -rf "${build:?}/bin" # so that no later stage runs a stale program
  local log
  log=$(configure -DRETAPE_BUILD_EXAMPLES=OFF) || return
  echo "$log"
  if ! grep -qE 'retape::(data|mpi) is left out' <<<"$log"; then
    configure -DRETAPE_BUILD_EXAMPLES=ON || return
  else
    echo 'Note: without MPI, zlib, ICU and libvips, the trainers are neither built nor tested'
  fi
  cmake --build "$build" -- -k 0
}

# Few threads, to leave nvcc its cores.
job_warm() {
  TORCHINDUCTOR_COMPILE_THREADS=3 python3 bench/compare_gpu.py --warm --workloads "$1"
}

job_tests() {
  local report skipped
  report=$(mktemp)
  ctest --test-dir "$build" -L '^gpu$' --no-tests=error --output-on-failure -j 4 | tee "$report"
  local status=${PIPESTATUS[0]}
  skipped=$(awk '/ - .* \(Skipped\)/ { print $3 }' "$report")
  rm "$report"
  if (($(nvidia-smi -L | grep -c '^GPU') < 2)) && [[ $skipped ]]; then
    echo 'Note: with one GPU, the tests of two ranks are skipped'
    skipped=$(grep -v 2_ranks <<<"$skipped")
  fi
  [[ -z $skipped ]] || fail "these tests must not be skipped: ${skipped//$'\n'/ }"
  return "$status"
}

job_sanitizer() {
  local tool=$1 options=()
  local cases='a row of several warps*,rows that are masked*,norms and updates*,digests*'
  case $tool in
    memcheck) # the libraries' kernels too, since retape gives them their sizes
      cases+=',every kernel*,gathers and scatters*,*upload*,*transformer trains*,in bf16 it trains*'
      cases+=',either path*,NaN in padding*,tiles of some heads*'
      ;;
    initcheck) # it must see every write, so no filter; in float, cuDNN's kernels stay out
      cases+=',every kernel*<float>,*transformer trains*'
      ;;
    *)
      cases+=',every kernel*<float>,every kernel*bf16>'
      options=(--kernel-name kns=retape)
      ;;
  esac
  # The libraries probe with calls that may fail, and retape checks its own.
  RETAPE_CUDA_CACHE=0 compute-sanitizer --tool "$tool" --error-exitcode 1 --print-limit 20 \
    --report-api-errors no "${options[@]}" "$build/bin/gpu_tests" --duration "--test-case=$cases"
}

job_kernels() { "$build/bin/gpu_bench" kernels; }

job_steps() { python3 bench/compare_gpu.py --program "$build/bin/gpu_bench"; }

if [[ ${1:-} == --job ]]; then
  "job_$2" "${@:3}"
  exit
fi

# Scheduling.

wanted() { [[ " ${stages[*]} " == *" $1 "* ]]; }

# limit_before STAGE...: the seconds left, less those of the wanted ones among these stages. The
# tests and the sanitizer run side by side, and share theirs.
limit_before() {
  local left=$((deadline - SECONDS)) stage
  for stage; do
    if [[ $stage == sanitizer ]] && wanted tests; then continue; fi
    if wanted "$stage"; then left=$((left - reserved[$stage])); fi
  done
  echo "$left"
}

# start NAME LIMIT JOB...: in the background. Its output and its row of the table go into $work.
start() {
  local name=$1 limit=$2
  names+=("$name")
  if ((limit <= 0)); then
    echo 'NO-TIME 0' >"$work/$name.row"
    : >"$work/$name.log"
    return
  fi
  echo "== $name, for at most $limit s"
  (
    begin=$SECONDS
    timeout --kill-after=3 "$limit" "$BASH" tools/gpu_check.sh --job "${@:3}" &>"$work/$name.log" &
    trap 'kill $!' TERM
    wait $!
    case $? in
      0) if grep -q 'MISSED$' "$work/$name.log"; then result=MISSED; else result=passed; fi ;;
      124 | 137) result=TIMED-OUT ;;
      *) result=FAILED ;;
    esac
    echo "$result $((SECONDS - begin))" >"$work/$name.row"
  ) &
}

# Waits for all jobs, and joins the logs of a stage's jobs, which are named STAGE or STAGE-PART.
finish() {
  local name
  wait
  rm -f "$work"/*.joined
  for name in "${names[@]}"; do
    { echo "== $name" && cat "$work/$name.log"; } >>"$work/${name%%-*}.joined"
  done
  for name in "${names[@]}"; do cp "$work/${name%%-*}.joined" "$logs/${name%%-*}.log"; done
}

# Prints the table, and returns the script's status.
summarize() {
  local name result seconds status=0
  for name in "${names[@]}"; do
    grep -hE '^Note: |(met|MISSED)$|^\S+ FAILED: ' "$work/$name.log"
  done
  printf '\n%-20s %-10s %7s\n' stage result seconds
  for name in "${names[@]}"; do
    read -r result seconds <"$work/$name.row"
    printf '%-20s %-10s %7s\n' "$name" "$result" "$seconds"
    case $name:$result in
      *:passed | warm-*) ;; # without its cache, torch.compile only takes longer
      *:MISSED) ((status == 1)) || status=2 ;;
      *) status=1 ;;
    esac
  done
  printf '%-31s %7s\n' total "$SECONDS"
  return "$status"
}

show_failures() {
  local name
  for name in "${names[@]}"; do
    grep -qE '^(FAILED|TIMED-OUT)' "$work/$name.row" || continue
    echo "== the end of the log of $name"
    tail -n 12 "$work/$name.log" | cut -c 1-200
  done
}

[[ ${1:-} == [!-]* ]] || fail 'usage: tools/gpu_check.sh LOGS [STAGE...]'
logs=$(realpath -m "$1")
stages=("${@:2}")
((${#stages[@]} > 0)) || stages=("${!reserved[@]}")
for stage in "${stages[@]}"; do
  [[ $stage && -v reserved[$stage] ]] ||
    fail "there is no stage '$stage'; choose from build, tests, sanitizer, kernels and steps"
done
[[ $deadline =~ ^[1-9][0-9]*$ ]] || fail 'RETAPE_CHECK_SECONDS must be a positive integer'
cd "$(dirname "$0")/.." || exit

gpus=$(timeout 20 nvidia-smi -L 2>/dev/null | grep '^GPU') || fail 'nvidia-smi finds no GPU here'
if wanted build; then
  [[ -f build/deps/Eigen3/Eigen3Config.cmake ]] ||
    fail 'build/deps is not staged; run tools/stage_gpu_deps.sh where there is network, and copy it'
else
  [[ -d $build/bin ]] || fail "nothing is built in $build; add the stage build"
fi
mkdir -p "$logs" || exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'jobs -p | xargs -r kill 2>/dev/null; wait; exit 1' INT TERM
export PYTHONUNBUFFERED=1 TORCHINDUCTOR_CACHE_DIR=$PWD/$build/inductor
names=()

if wanted build; then
  limit=$(limit_before tests sanitizer kernels steps)
  start build "$limit" build
  if wanted steps; then
    for workload in vit bert bert-dropout; do start "warm-$workload" "$limit" warm "$workload"; done
  fi
  finish
fi

limit=$(limit_before kernels steps)
if wanted tests; then start tests "$limit" tests; fi
if wanted sanitizer; then
  for tool in "${sanitizer_tools[@]}"; do start "sanitizer-$tool" "$limit" sanitizer "$tool"; done
fi
finish

# Nothing runs beside what is timed.
if wanted kernels; then
  start kernels "$(limit_before steps)" kernels
  finish
fi
if wanted steps; then
  start steps "$(limit_before)" steps
  finish
fi

show_failures
{ printf '\n%s\n' "${gpus// (UUID*/}" && summarize; } | tee "$logs/summary.txt"
