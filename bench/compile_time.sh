#!/usr/bin/env bash
# compile_time.sh [REVISION]
# Times how long a user waits, at -O2, for two examples to compile and link after an edit. With a
# revision, it also times retape::compiled and that revision's examples, and prints the ratios.
# ROUNDS=N takes the least of N interleaved rounds.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

cat >"$work/CMakeLists.txt" <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(compile_time LANGUAGES CXX)
add_compile_options(-O2 -march=native -fno-math-errno)
add_subdirectory("${SOURCE}" retape)
foreach(name mlp causal_lm)
  configure_file("${SOURCE}/examples/${name}.cpp" . COPYONLY)
  add_executable(${name} "${PROJECT_BINARY_DIR}/${name}.cpp")
  target_link_libraries(${name} PRIVATE retape::${TARGET})
endforeach()
CMAKE

# configure MODE SOURCE TARGET. Only the core is found, as for a user who has nothing but Eigen.
configure() {
  cmake -S "$work" -B "$work/$1" -G Ninja -DSOURCE="$2" -DTARGET="$3" -DRETAPE_USE_ONEDNN=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_{ZLIB,MPI}=ON >/dev/null
}

# Prints the seconds that `build MODE TARGET` takes.
build() {
  local TIMEFORMAT=%1R
  { time cmake --build "$work/$1" --target "$2" >&3; } 3>"$work/log" 2>&1
}

modes=(header-only)
names=(mlp)
configure header-only "$PWD" retape
if (($# > 0)); then
  mkdir "$work/old"
  git archive "$1" | tar -x -C "$work/old"
  configure baseline "$work/old" retape
  configure compiled "$PWD" compiled
  echo "retape::compiled, once, on $(nproc) cores: $(build compiled retape_compiled) s"
  modes=(baseline header-only compiled)
  names=(mlp causal_lm)
fi

for ((round = 0; round < ${ROUNDS:-1}; ++round)); do
  for name in "${names[@]}"; do
    for mode in "${modes[@]}"; do
      touch "$work/$mode/$name.cpp"
      seconds=$(build "$mode" "$name") || { cat "$work/log" >&2 && false; }
      "$work/$mode/$name" >/dev/null
      echo "$name $mode $seconds"
    done
  done
done | awk '
  !(($1, $2) in least) { order[++rows] = $1 SUBSEP $2; least[$1, $2] = $3 }
  $3 < least[$1, $2] { least[$1, $2] = $3 }
  END {
    for (row = 1; row <= rows; ++row) {
      split(order[row], key, SUBSEP)
      printf "examples/%s.cpp, %s: %.1f s", key[1], key[2], least[order[row]]
      if ((key[1], "baseline") in least) printf ", %.2fx", least[order[row]] / least[key[1], "baseline"]
      print ""
    }
  }'
