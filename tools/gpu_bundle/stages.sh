# shellcheck shell=bash disable=SC2154
# The stages of run.sh, in order of value, and the jobs behind their rows. run.sh sets `here`,
# `results` and `work`. A job's status 77 means that it was skipped.

# shellcheck disable=SC2034
all_stages=(smoke trainers benchmarks tests pytorch compiled sanitizers ranks)
bin=$here/bin
data=$here/data

require_gpu() { "$bin/gpu_bench" versions || exit; }

skip() {
  echo "=> $*"
  exit 77
}

# Prints a key's values from the metrics of the run in $work/NAME.
metric() { sed -n "s/.*\"$2\":\([0-9.e+-]*\).*/\1/p" "$work/$1/metrics.jsonl"; }

# report_routes OUTPUT NOTE: these models should stay in NVIDIA's libraries, so a slow route is a miss.
report_routes() {
  local slow
  slow=$(grep -E '^attention: .*tiled|^fallbacks: .' "$1" | sort -u | tr '\n' ' ')
  echo "=> $2${slow:+; ${slow}MISSED}"
}

stage_smoke() {
  row versions 60 versions
  row smoke 120 smoke
}

job_versions() {
  nvidia-smi
  ldd "$bin/train_bert"
  python3 -c 'import torch; print("PyTorch", torch.__version__, "cuDNN", torch.backends.cudnn.version())'
  "$bin/gpu_bench" versions | sed 's/^/=> /'
}

job_smoke() {
  { "$bin/gpu_bench" ops vit --toy && "$bin/gpu_bench" ops bert --toy; } | tee "$work/smoke" || return
  report_routes "$work/smoke" 'both models train'
}

stage_trainers() {
  row fashion-mnist 90 accuracy train_vit --model vit-mnist --epochs 3 --batch-size 64 \
    --train-data "$data/fashion-train-images-idx3-ubyte" --val-data "$data/fashion-test-images-idx3-ubyte"
  row banking77 150 accuracy train_bert --model "$data/bert-small" --epochs 6 --lr 1e-3 --warmup 100 \
    --schedule linear --label-column category \
    --train-data "$data/banking77-train.csv" --val-data "$data/banking77-test.csv"
}

# Trains from one seed in bf16 on the GPU and in fp32 on the CPU. Rounding moves a short run's
# accuracy by up to about a point, so the GPU may be two below.
job_accuracy() {
  local trainer=$1
  "$bin/$trainer" "${@:2}" --output "$work/$trainer-gpu" --device cuda --precision bf16 || return
  "$bin/$trainer" "${@:2}" --output "$work/$trainer-cpu" || return
  awk -v gpu="$(metric "$trainer-gpu" val_accuracy | tail -n 1)" \
    -v cpu="$(metric "$trainer-cpu" val_accuracy | tail -n 1)" 'BEGIN {
    printf "=> accuracy %.2f%% on the GPU, %.2f%% on the CPU\n", 100 * gpu, 100 * cpu
    exit !(cpu > 0.5 && gpu >= cpu - 0.02)
  }'
}

stage_benchmarks() {
  local model
  for model in vit bert classifier; do row "step-$model" 40 step "$model"; done
  row kernels 40 kernels
  row train_vit-step 70 trainer_step vit train_vit --model "$data/vit-base" --batch-size 256 \
    --train-data "$data/fashion-train-images-idx3-ubyte"
  row train_bert-step 50 trainer_step classifier train_bert --model "$data/bert-base" --batch-size 32 \
    --train-data "$data/banking77-long.csv" --label-column category --max-length 384
  row routes 60 routes
  row uploads 30 uploads
}

job_step() {
  "$bin/gpu_bench" ops "$1" | tee "$work/ops-$1" || return
  { echo "== $1" && cat "$work/ops-$1"; } >>"$results/ops.txt"
  report_routes "$work/ops-$1" "$(sed -n 's/^step: //p' "$work/ops-$1")"
}

job_kernels() {
  "$bin/gpu_bench" kernels | tee "$work/kernels" || return
  echo "=> $(grep -c ' met$' "$work/kernels") of $(grep -cE ' (met|MISSED)$' "$work/kernels")" \
    "reach 80% of a copy's bandwidth"
}

# trainer_step MODEL TRAINER FLAGS...: its mean step, against the benchmark's. Steps 301 to 360
# count: earlier ones use batches that were made while cuDNN compiled, and later ones end the loading.
job_trainer_step() {
  "$bin/$2" "${@:3}" --output "$work/$2-step" --device cuda --precision bf16 --lr 1e-4 --max-steps 400 ||
    return
  metric "$2-step" step_seconds | sed -n 301,360p |
    awk -v bench="$(awk '/^step: / { print $2 }' "$work/ops-$1")" '{ sum += $1 } END {
      if (NR == 0 || bench <= 0) { print "there is no step to compare"; exit 1 }
      ms = 1000 * sum / NR
      printf "=> %.2f ms, %.2fx the benchmark, target 1.05x, %s\n", ms, ms / bench,
        ms <= 1.05 * bench ? "met" : "MISSED"
    }'
  local status=$?
  rm -rf "${work:?}/$2-step" # its save has more than a gigabyte
  return $status
}

job_routes() {
  "$bin/gpu_bench" routes | tee "$work/routes" || return
  echo "=> defaults that are slower: $(awk '/SLOWER$/ { printf "%s ", $1; n++ } END { if (!n) print "none" }' "$work/routes")"
}

job_uploads() { "$bin/gpu_bench" uploads | sed '$s/^/=> /'; }

stage_tests() {
  row tests 150 tests
  row nccl-faults 60 nccl_faults
}

# A fault on the GPU fails all later work of its process, so each case has a process of its own.
job_tests() {
  local count line passed=0 failed=0
  count=$("$bin/gpu_tests" --count | sed -n 's/.*passing the current filters: //p')
  ((count > 0)) || return
  seq "$count" | xargs -P 4 -n 1 "$BASH" "$here/run.sh" --job test_case | {
    while IFS= read -r line; do
      printf '%s\n' "$line"
      case $line in
        'passed: '*) passed=$((passed + 1)) ;;
        'FAILED with '*) failed=$((failed + 1)) ;;
        *) continue ;;
      esac
      echo "=> of $count cases, $passed pass and $failed fail"
    done
    ((passed == count))
  }
}

job_test_case() {
  local log=$work/case-$1
  echo "started: gpu_tests --first=$1 --last=$1"
  if timeout --foreground 100 "$bin/gpu_tests" "--first=$1" "--last=$1" --duration &>"$log"; then
    echo "passed: $1, $(grep -E '^[0-9.]+ s: ' "$log")"
  else
    echo "FAILED with status $?: gpu_tests --first=$1 --last=$1"
    cat "$log"
  fi
}

# These have time-outs of a second, so nothing runs beside them.
job_nccl_faults() {
  require_gpu
  "$here/nccl_faults.sh" "$bin/gpu_tests"
}

stage_pytorch() {
  local workload
  for workload in vit bert-dropout bert; do row "eager-$workload" 80 pytorch eager "$workload"; done
}

# PyTorch compiles both models side by side, before anything is timed.
stage_compiled() {
  local workload
  row compile 130 compile
  for workload in vit bert-dropout; do row "compiled-$workload" 80 pytorch compile "$workload"; done
}

job_compile() {
  require_gpu
  command -v "${CC:-gcc}" >/dev/null || skip 'torch.compile needs a C compiler'
  printf '%s\n' vit bert-dropout | xargs -P 2 -n 1 python3 "$here/bench/compare_gpu.py" --warm --workloads
}

job_pytorch() {
  require_gpu
  [[ $1 == eager ]] || command -v "${CC:-gcc}" >/dev/null || skip 'torch.compile needs a C compiler'
  python3 "$here/bench/compare_gpu.py" --program "$bin/gpu_bench" --peers "$1" --workloads "$2" |
    sed "s/^$2 against [a-z]*: /=> /"
}

stage_sanitizers() {
  local tool
  row memcheck 90 sanitizer memcheck
  for tool in racecheck initcheck synccheck; do row "$tool" 45 sanitizer "$tool"; done
}

job_sanitizer() {
  local tool=$1 options=()
  local cases='a row of several warps*,a column*,rows that are masked*,norms and updates*,digests*'
  require_gpu
  command -v compute-sanitizer >/dev/null || skip 'compute-sanitizer is not installed'
  case $tool in
    memcheck) # the libraries' kernels too, since retape gives them their sizes
      cases+=',every kernel*,gathers and scatters*,*upload*,*transformer trains*,in bf16 it trains*'
      cases+=',either path*,NaN in padding*,tiles of some heads*,*ragged attention*,large products*'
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
    --report-api-errors no "${options[@]}" "$bin/gpu_tests" --duration "--test-case=$cases"
}

stage_ranks() { row two-ranks 90 two_ranks; }

# NCCL refuses two ranks on one GPU, unless each claims a host of its own. NVIDIA does not support
# that, so this comes last, and a failure there proves nothing.
job_two_ranks() {
  local versions
  local tests=("$bin/gpu_tests" --duration '--source-file=*/reducer_test.cu,*/stream_order_test.cu,*/loop_test.cu')
  versions=$("$bin/gpu_bench" versions) || return
  if [[ $versions != 'GPUs: 1,'* ]]; then
    "$here/env_launch.sh" 2 "${tests[@]}"
    return
  fi
  # shellcheck disable=SC2016
  "$here/env_launch.sh" 2 timeout --foreground 80 sh -c 'NCCL_HOSTID=host-$RANK exec "$@"' sh "${tests[@]}" ||
    skip 'it needs two GPUs; on one, which NCCL does not support, it did not pass'
  echo '=> both on one GPU'
}
