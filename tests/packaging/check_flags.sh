#!/usr/bin/env bash
# Wherever a project sets its program's flags, retape::compiled must get them. Nothing is built.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir sub
touch main.cpp sub/main.cpp
printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(consumer LANGUAGES CXX)' \
  'set(RETAPE_COMPONENTS "")' "add_subdirectory(\"$root\" retape)" 'add_subdirectory(sub)' >CMakeLists.txt

# check NAME FLAG... reads the project's targets from stdin.
check() {
  local name=$1 flag
  shift
  cat >sub/CMakeLists.txt
  cmake -B build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
  for flag; do
    if ! grep -q -- "\"command\".* $flag .*retape_compiled/cpu.cpp" build/compile_commands.json; then
      echo "check_flags.sh: with $name, retape::compiled lacks $flag" >&2
      exit 1
    fi
  done
}

check 'a library in between, and a shared one' -O2 -march=native -fPIC <<'CMAKE'
add_library(model STATIC main.cpp)
target_link_libraries(model PRIVATE retape::compiled)
add_executable(train main.cpp)
target_compile_options(train PRIVATE -O2 -march=native)
target_link_libraries(train PRIVATE model)
add_library(binding SHARED main.cpp)
target_link_libraries(binding PRIVATE model)
CMAKE

check 'a tool without flags, and a late interface library' -O3 -march=native <<'CMAKE'
add_executable(tool main.cpp)
target_link_libraries(tool PRIVATE retape::compiled)
add_executable(train main.cpp)
target_link_libraries(train PRIVATE common)
add_library(common INTERFACE)
target_compile_options(common INTERFACE -O3 -march=native)
target_link_libraries(common INTERFACE retape::compiled)
CMAKE

check "a subfolder's flags" -O1 -march=native <<'CMAKE'
set(CMAKE_CXX_FLAGS "-O1 -march=native")
add_executable(train main.cpp)
target_link_libraries(train PRIVATE retape::compiled)
CMAKE
