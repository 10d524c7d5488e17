#!/usr/bin/env bash
# check_custom_trainer.sh PROGRAM [RANKS]
# Runs a build of examples/custom_trainer.cpp on RANKS ranks (by default 2) twice: once unbroken, and
# once with kill -9 after a save and then resumed. Both must learn, and end with the same bits.
set -euo pipefail
program=$(realpath "${1:?usage: check_custom_trainer.sh PROGRAM [RANKS]}")
ranks=${2:-2}
run=("$program" --threads 1 --resume latest)
if ((ranks > 1)); then
  run=("$(realpath "$(dirname "$0")/../mpirun.sh")" --bind-to none -n "$ranks" "${run[@]}")
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "check_custom_trainer.sh: $1" >&2
  tail -n 40 ./*.log >&2
  exit 1
}
steps_in() { if [[ -f $1/metrics.jsonl ]]; then grep -c '"lr"' "$1/metrics.jsonl" || true; else echo 0; fi; }
numbers_in() { sed -E 's/"(step_seconds|loading_seconds|peak_activation_bytes)":[^,}]*//g' "$1/metrics.jsonl"; }

"${run[@]}" --output whole >whole.log 2>&1 || fail 'the unbroken run failed'
grep -q "ranks: $ranks," whole.log || fail "it did not run on $ranks ranks"
tail -n 1 whole/metrics.jsonl | grep -qE '"val_accuracy":(0\.[89]|1)' || fail 'it did not learn'

# The program's budget is 768 KiB. A run with a larger one shows that the model needs more.
peak_in() { grep -oP '"peak_activation_bytes":\K\d+' "$1/metrics.jsonl" | sort -n | tail -n 1; }
"${run[@]}" --output free --max-steps 3 --memory-budget 1GiB --workers 0 >free.log 2>&1
"${run[@]}" --output tight --max-steps 3 --workers 0 >tight.log 2>&1
(($(peak_in tight) <= 768 * 1024 && $(peak_in free) > 768 * 1024)) || fail 'the budget does not bind'

"${run[@]}" --output broken >killed.log 2>&1 &
job=$!
while (($(steps_in broken) < 130)); do
  kill -0 "$job" 2>/dev/null || fail 'the run ended before it could be killed'
  sleep 0.01
done
mapfile -t children < <(pgrep -P "$job")
kill -9 "${children[@]}" "$job" 2>/dev/null || true
wait "$job" 2>/dev/null || true
flock broken/metrics.jsonl true  # a killed rank holds the run's lock until it is gone

"${run[@]}" --output broken >resumed.log 2>&1 || fail 'the resumed run failed'
grep -qE '^resumed +after step [0-9]+, from [^;]*$' resumed.log || fail 'it did not resume midway'
[[ $(numbers_in broken) == "$(numbers_in whole)" ]] || fail 'the metrics differ'
saves=(whole/checkpoints/step-*)
last=${saves[-1]#whole/}/state.safetensors
cmp "whole/$last" "broken/$last" || fail 'the last saves differ'
