#!/usr/bin/env bash
# check_designators.sh FOLDER...
# In a template, nvcc 13.0 compiles `x = {.b = 1};` as `x = {1};`. Headers name the type instead.
set -uo pipefail
grep -rPzo --include='*.[hi]pp' --include='*.cuh' \
  '(?m)(^|[{;] |\) |else )\s*(?!\.)[][\w.*>-]+ =\s+(?=\{)[^;]*?(?<![\w>])\{\s*\.\w+ ?[={][^;]*;\n' "$@"
(($? == 1))
