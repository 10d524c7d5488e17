#!/usr/bin/env bash
# Builds everything and runs the tests. Arguments go to ctest: ./test.sh -R autograd
# RETAPE_PRESET=sanitize ./test.sh runs the engine's tests under ASan and UBSan.
set -euo pipefail
cd "$(dirname "$0")"
preset=${RETAPE_PRESET:-release}

./setup.sh
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
ctest --preset "$preset" "$@"
grep '^Skipped: ' "build/$preset/Testing/Temporary/LastTest.log" || true
