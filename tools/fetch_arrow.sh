#!/usr/bin/env bash
# Makes a CMake package of the C++ libraries in Apache Arrow's pyarrow wheel, for a Linux that has
# no Arrow of its own. cmake/components/parquet.cmake looks in the default folder.
#   tools/fetch_arrow.sh [FOLDER]
set -euo pipefail

version=27.0.0
folder=${1:-$(dirname "$(dirname "$(realpath "$0")")")/build/deps/arrow}
processor=$(uname -m)

fail() {
  echo "fetch_arrow.sh: $*" >&2
  exit 1
}

if [[ -f $folder/ParquetConfig.cmake && -f $folder/VERSION && $(<"$folder/VERSION") == "$version" ]]; then
  exit 0
fi
if [[ ! -f $folder/VERSION && (-e $folder/include || -e $folder/lib) ]]; then
  fail "$folder is not this script's to replace"
fi

command -v python3 >/dev/null || fail "python3 is missing"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python=python3
if ! $python -m pip --version >/dev/null 2>&1; then
  $python -m venv "$work/venv" >/dev/null || fail "python3 needs pip or venv; install python3-venv"
  python=$work/venv/bin/python
fi

# The two libraries do not use Python, so one wheel serves whichever Python is here.
"$python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
  --python-version 3.11 --implementation cp --platform "manylinux_2_28_$processor" \
  --dest "$work" "pyarrow==$version" || fail "pip could not download the wheel"
"$python" -m zipfile --extract "$work"/*.whl "$work/wheel"

# VERSION is filled in last, so that the next run repeats an interrupted one.
mkdir -p "$folder"
: >"$folder/VERSION"
rm -rf "${folder:?}"/{include,lib}
mkdir "$folder/lib"
mv "$work/wheel/pyarrow/include" "$folder"
mv "$work"/wheel/pyarrow/lib{arrow,parquet}.so.* "$work"/wheel/*.dist-info/licenses/*.txt "$folder/lib"
abi=$(basename "$folder"/lib/libarrow.so.*)
abi=${abi##*.}

cat >"$folder/ParquetConfig.cmake" <<CMAKE
# Written by retape's tools/fetch_arrow.sh. The targets have the names of Arrow's own package.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "$processor")
  set(Parquet_FOUND FALSE)
  return()
endif()
set(Parquet_VERSION $version)
set(RETAPE_FETCHED_ARROW "\${CMAKE_CURRENT_LIST_DIR}/lib")
if(NOT TARGET Parquet::parquet_shared)
  add_library(Arrow::arrow_shared SHARED IMPORTED)
  set_target_properties(Arrow::arrow_shared PROPERTIES
    IMPORTED_LOCATION "\${RETAPE_FETCHED_ARROW}/libarrow.so.$abi"
    INTERFACE_INCLUDE_DIRECTORIES "\${CMAKE_CURRENT_LIST_DIR}/include")
  add_library(Parquet::parquet_shared SHARED IMPORTED)
  set_target_properties(Parquet::parquet_shared PROPERTIES
    IMPORTED_LOCATION "\${RETAPE_FETCHED_ARROW}/libparquet.so.$abi"
    INTERFACE_LINK_LIBRARIES Arrow::arrow_shared)
endif()
CMAKE
echo "$version" >"$folder/VERSION"
echo "Apache Arrow $version is in $folder"
