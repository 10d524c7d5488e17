#!/usr/bin/env bash
# Times the build of the README's example at -O2, and what including retape.hpp costs by itself.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

compile=(g++ -std=c++20 -O2 -march=native -mmove-max=128 -mstore-max=128 -fno-math-errno -fopenmp
  -I include -I /usr/include/eigen3)
TIMEFORMAT='examples/mlp.cpp: %1R s'
time "${compile[@]}" examples/mlp.cpp -o "$folder/mlp"
"$folder/mlp" >/dev/null
TIMEFORMAT='retape.hpp alone: %1R s'
time "${compile[@]}" -x c++ -c - -o "$folder/empty.o" <<<'#include <retape/retape.hpp>'
