#!/usr/bin/env bash
# Compiles the C++ samples of the manual: check.sh COMPILER [flags]
set -euo pipefail
cd "$(dirname "$0")/../.."

compile() { awk -f tests/docs/samples.awk "${pages[@]}" | "$@" -I tests -fsyntax-only -x c++ -; }

mapfile -t pages < <(printf '%s\n' README.md docs/*.md | grep -vE '/(gpu|tutorial).md')
compile "$@"

pages=(docs/gpu.md)
cuda=$(dirname "$(realpath "$(command -v nvcc)")")/..
compile "$@" -DRETAPE_EMULATED -I tests/cuda/emulator/include -isystem "$cuda/include"

# The tutorial quotes a program that the tests run.
# shellcheck disable=SC2016  # the backquotes are Markdown's
quoted=$(sed -n '/^```cpp/,/^```$/{/^```/!p}' docs/tutorial.md | sed 's/^ *//')
[[ $quoted ]]
if grep -vFx -f <(sed 's/^ *//' examples/causal_lm.cpp) <<<"$quoted"; then
  echo 'These lines of docs/tutorial.md are not in examples/causal_lm.cpp' >&2
  exit 1
fi
