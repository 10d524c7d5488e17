#!/usr/bin/env bash
# Builds everything and runs the tests. Arguments go to ctest: ./test.sh -R autograd
# RETAPE_PRESET=sanitize ./test.sh runs the engine's tests under ASan and UBSan, and
# RETAPE_PRESET=cuda ./test.sh the GPU's, which need nvcc but no GPU.
set -euo pipefail
cd "$(dirname "$0")"
preset=${RETAPE_PRESET:-release}

if [[ $preset == cuda* ]]; then
  if ! command -v "${CUDACXX:-nvcc}" >/dev/null; then
    echo "test.sh: the preset cuda needs nvcc, from CUDA 13, on PATH" >&2
    exit 1
  fi
  ./setup.sh libboost-context-dev python3-venv
  tools/fetch_cudnn_frontend.sh
else
  ./setup.sh
fi
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
ctest --preset "$preset" "$@"
grep '^Skipped: ' "build/$preset/Testing/Temporary/LastTest.log" || true
