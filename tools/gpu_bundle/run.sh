#!/usr/bin/env bash
# Checks and times retape on this machine's GPU. It needs no network.
#   run.sh RESULTS [STAGE...]
# It adds to three files in RESULTS: table.txt, ops.txt with the time of each op, and log.txt.
# The status is 1 if a row failed, and 2 if all passed but a speed target was missed.
#   RETAPE_STAGE_SECONDS  the limit for each stage; by default 180
#   RETAPE_TOTAL_SECONDS  the limit for the whole run; by default 570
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

# add_row NAME RESULT SECONDS NOTE
add_row() {
  printf '%-22s %-10s %4s  %s\n' "$@" | cut -c 1-200 | tee -a "$results/table.txt" || status=1
  case $2 in
    result | passed | skipped) ;;
    MISSED) ((status == 1)) || status=2 ;;
    *) status=1 ;;
  esac
}

keep_log() { { echo "== $1" && cat "$work/log"; } >>"$results/log.txt"; }

# row NAME SECONDS JOB [ARGUMENT...]: runs the job for at most so long, and not beyond the stage's
# end. The note beside its result is the last line that it printed with "=> ", or else its error.
row() {
  local name=$1 log=$work/log begin=$SECONDS result note
  local limit=$((stage_end - begin < $2 ? stage_end - begin : $2))
  if ((limit <= 0)); then
    add_row "$name" NO-TIME 0 'the earlier rows used up the time'
    return
  fi
  timeout --kill-after=3 "$limit" "$BASH" "$here/run.sh" --job "${@:3}" &>"$log" </dev/null &
  job=$! job_name=$name
  wait "$job"
  case $? in
    0) if grep -q 'MISSED$' "$log"; then result=MISSED; else result=passed; fi ;;
    77) result=skipped ;;
    124 | 137) result=TIMED-OUT ;;
    *) result=FAILED ;;
  esac
  job=
  keep_log "$name"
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
    keep_log "$job_name"
    add_row "$job_name" FAILED 0 'a signal ended the run'
  fi
  rm -rf "$work"
  echo
  cat "$results/table.txt"
  exit "$status"
}

[[ ${1:-} == [!-]* ]] || fail "usage: run.sh RESULTS [STAGE...]; the stages are ${all_stages[*]}"
stages=("${@:2}")
((${#stages[@]} > 0)) || stages=("${all_stages[@]}")
for stage in "${stages[@]}"; do
  declare -F "stage_$stage" >/dev/null || fail "there is no stage '$stage'; choose from ${all_stages[*]}"
done
stage_seconds=${RETAPE_STAGE_SECONDS:-180}
total_seconds=${RETAPE_TOTAL_SECONDS:-570}
[[ $stage_seconds =~ ^[1-9][0-9]*$ ]] || fail 'RETAPE_STAGE_SECONDS must be a positive integer'
[[ $total_seconds =~ ^[1-9][0-9]*$ ]] || fail 'RETAPE_TOTAL_SECONDS must be a positive integer'
mkdir -p "$1" || exit
results=$(realpath "$1")
for file in table ops log; do : >>"$results/$file.txt" || fail "it cannot write its results in $1"; done
work=$(mktemp -d) || exit
export results work PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
find_cuda_libraries

job='' job_name='' status=0
trap finish EXIT
trap 'status=1; exit' INT TERM
add_row row result s "note, for retape $(<"$here/REVISION")"
for stage in "${stages[@]}"; do
  stage_end=$((SECONDS + stage_seconds < total_seconds ? SECONDS + stage_seconds : total_seconds))
  "stage_$stage"
done
