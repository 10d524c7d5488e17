#!/usr/bin/env bash
# check_wide_constants.sh COMPILER [FLAGS...]
# With the tuning that triggers GCC bug 108599, a program refuses to start, unless it has the flags
# that its message asks for. Other compilers skip this.
set -euo pipefail
macros=$("$@" -x c++ -dM -E /dev/null)
grep -q '__VERSION__ "12\.[12]\.' <<<"$macros" && grep -qw avx2 /proc/cpuinfo || exit 77
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
printf '#include <retape/core/shape.hpp>\nint main() {}\n' >"$folder/program.cpp"
build=("$@" -O2 -mavx2 -mtune=skylake-avx512 "$folder/program.cpp" -o "$folder/program")

"${build[@]}"
if "$folder/program" 2>"$folder/message"; then exit 1; fi
read -ra remedy < <(sed -En 's/.*program\.cpp for this CPU; add ([^,]*),.*/\1/p' "$folder/message")
"${build[@]}" "${remedy[@]}"
"$folder/program"
