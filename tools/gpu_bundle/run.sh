#!/usr/bin/env bash
# Checks and times retape on this machine's GPU. It needs no network.
#   run.sh RESULTS [STAGE...]
# RESULTS gets table.txt, ops.txt with the time of each op, and a log for each row of the table.
# The status is 1 if a row failed, and 2 if all passed but a speed target was missed.
#   RETAPE_STAGE_SECONDS  the limit for each stage; by default 180
set -uo pipefail

here=$(dirname "$(realpath "$0")")
# shellcheck source=tools/gpu_bundle/stages.sh
source "$here/stages.sh"

# A job runs in a process of its own, under a time limit.
if [[ ${1:-} == --job ]]; then
  "job_$2" "${@:3}"
  exit
fi

fail() {
  echo "run.sh: $*" >&2
  exit 1
}

# PyTorch's wheels bring CUDA's libraries, each in a folder of its own.
find_cuda_libraries() {
  local folder folders
  folders=$(
    python3 -c 'import glob, nvidia
for root in nvidia.__path__: print(*glob.glob(root + "/*/lib"), sep="\n")' 2>/dev/null
    printf '%s\n' /usr/local/cuda/lib{64,}
  )
  while read -r folder; do
    [[ -d $folder ]] && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
  done <<<"$folders"
  export LD_LIBRARY_PATH PATH=$PATH:/usr/local/cuda/bin
  export LD_ORIGIN_PATH=$here/bin # without /proc, the programs find the bundle's libraries by this
}

add_row() { printf '%-22s %-10s %4s  %s\n' "$@" | cut -c 1-160 | tee -a "$results/table.txt"; }

# row NAME JOB [ARGUMENT...]: runs the job for the rest of the stage's time. The note beside its
# result is the log's last line that starts with "=> ", or for a failure the log's last line.
row() {
  local name=$1 log=$results/$1.log begin=$SECONDS result note
  if ((stage_end <= begin)); then
    add_row "$name" NO-TIME 0 'the earlier rows used up the stage'
    return
  fi
  timeout --kill-after=3 $((stage_end - begin)) "$BASH" "$here/run.sh" --job "${@:2}" &>"$log" </dev/null &
  job=$!
  wait "$job"
  case $? in
    0) if grep -q 'MISSED$' "$log"; then result=MISSED; else result=passed; fi ;;
    77) result=skipped ;;
    124 | 137) result=TIMED-OUT ;;
    *) result=FAILED ;;
  esac
  job=
  note=$(sed -n 's/^=> //p' "$log" | tail -n 1)
  if [[ $result == FAILED ]] && grep -q 'no GPU is available' "$log"; then
    result=NO-GPU note='there is no GPU'
  elif [[ $result == FAILED || $result == TIMED-OUT ]]; then
    note=${note:-$(tail -n 1 "$log")}
    note=${note#"$here"/bin/}
  fi
  add_row "$name" "$result" $((SECONDS - begin)) "$note"
}

finish() {
  if [[ $job ]]; then
    kill "$job"
    add_row interrupted FAILED 0 'a signal ended the run'
  fi
  rm -rf "$work"
  printf '\nretape %s\n' "$(<"$here/REVISION")"
  cat "$results/table.txt"
  grep -qE '^\S+ +(FAILED|TIMED-OUT|NO-TIME|NO-GPU) ' "$results/table.txt" && exit 1
  grep -qE '^\S+ +MISSED ' "$results/table.txt" && exit 2
  exit 0
}

[[ ${1:-} == [!-]* ]] || fail "usage: run.sh RESULTS [STAGE...]; the stages are ${all_stages[*]}"
stages=("${@:2}")
((${#stages[@]} > 0)) || stages=("${all_stages[@]}")
for stage in "${stages[@]}"; do
  declare -F "stage_$stage" >/dev/null || fail "there is no stage '$stage'; choose from ${all_stages[*]}"
done
stage_seconds=${RETAPE_STAGE_SECONDS:-180}
[[ $stage_seconds =~ ^[1-9][0-9]*$ ]] || fail 'RETAPE_STAGE_SECONDS must be a positive integer'
mkdir -p "$1" || exit
results=$(realpath "$1")
work=$(mktemp -d) || exit
export results work PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 TORCHINDUCTOR_CACHE_DIR=$work/inductor
find_cuda_libraries

job=
trap finish EXIT
trap exit INT TERM
: >"$results/table.txt"
if [[ " ${stages[*]} " == *' benchmarks '* ]]; then : >"$results/ops.txt"; fi
add_row row result s note
for stage in "${stages[@]}"; do
  stage_end=$((SECONDS + stage_seconds))
  "stage_$stage"
done
