#!/usr/bin/env bash
# Compiles alone each public header, and links two files that include them all:
#   check_headers.sh COMPILER [flags]
# The GPU's headers are left to the preset cuda.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

mapfile -t headers < <(grep -ohE '<retape/[a-z0-9_/]+\.hpp>' README.md docs/*.md tests/api/*.cpp |
  grep -vE 'cuda|cudnn|nccl' | sort -u)
for header in "${headers[@]}"; do echo "#include $header" >"$work/${header//[^a-z0-9]/_}.cpp"; done
printf '%s\n' "$work"/*.cpp | xargs -P "$(nproc)" -n 1 "$@" -fsyntax-only

printf '#include %s\n' "${headers[@]}" | "$@" -c -x c++ - -o "$work/all.o"
ld --relocatable "$work/all.o" "$work/all.o" -o "$work/twice.o"
