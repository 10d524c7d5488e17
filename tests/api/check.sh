#!/usr/bin/env bash
# check.sh COMPILER [FLAG...]
# Compiles every use of the public names as one translation unit, and runs nothing.
set -euo pipefail
: "${1:?usage: check.sh COMPILER [FLAG...]}"
folder=$(cd "$(dirname "$0")" && pwd)
printf '#include "%s"\n' "$folder"/*.cpp | "$@" -fsyntax-only -Wall -Wextra -Werror -x c++ -
