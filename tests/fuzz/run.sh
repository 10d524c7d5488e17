#!/usr/bin/env bash
# run.sh [SECONDS] [TARGET...]
# Fuzzes each parser for that long, 60 by default; with 0 it only replays the corpus. It needs
# ./setup.sh clang-19 libclang-rt-19-dev. All goes to build/fuzz, where the corpus grows from run
# to run. To repeat a finding: build/fuzz/TARGET build/fuzz/findings/FILE
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=60
if [[ ${1-} =~ ^[0-9]+$ ]]; then
  seconds=$1
  shift
fi
(($# > 0)) || set -- safetensors state tokenizer idx braces sizes

out=build/fuzz
sanitizers=('-fsanitize=fuzzer,address,undefined' -fno-sanitize-recover=all)
mkdir -p $out/findings

compile() {
  ccache clang++-19 -std=c++20 -O1 -gline-tables-only -Wall -Wextra -Werror "${sanitizers[@]}" \
    -D_GLIBCXX_ASSERTIONS -DRETAPE_FIXTURES="\"$PWD/tests/fixtures\"" \
    -I include -I tests -isystem /usr/include/eigen3 -c "tests/fuzz/$1.cpp" -o "$out/$1.o"
}

build() {
  local parts=("$1" entry_points) objects=() part
  case $1 in safetensors | state | tokenizer) parts+=(json_mutator) ;; esac
  for part in "${parts[@]}"; do
    compile "$part"
    objects+=("$out/$part.o")
  done
  clang++-19 "${sanitizers[@]}" "${objects[@]}" -lz -licuuc -licui18n -o "$out/$1"
}

fuzz() {
  local corpus=$out/corpus/$1 duration=-max_total_time=$seconds
  ((seconds > 0)) || duration=-runs=0
  mkdir -p "$corpus"
  RETAPE_FUZZ_CORPUS=$corpus UBSAN_OPTIONS=print_stacktrace=1 "$out/$1" "$corpus" "$duration" \
    -max_len=8192 -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=128 \
    -artifact_prefix="$out/findings/$1-" &>"$out/$1.log"
}

status=0
for target; do
  build "$target"
  if fuzz "$target"; then
    echo "$target: $(tail -n 1 "$out/$target.log")"
  else
    tail -n 60 "$out/$target.log"
    echo "$target: FAILED; see $out/$target.log"
    status=1
  fi
done
exit $status
