#!/usr/bin/env bash
# Builds and runs a training program outside the checkout:
#   check.sh install|archive|fetch|subdirectory [components]
# With the component cli, the program is examples/custom_trainer.cpp, which is killed and resumed.
# With no components, or only `compiled`, every library but Eigen is hidden from CMake.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
route=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/a project"
cd "$work/a project"

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

cp "$root"/tests/packaging/consumer/* "$root"/examples/{mlp,custom_trainer}.cpp .
mkdir retape
cp -a "$root"/{CMakeLists.txt,CMakePresets.json,cmake,include,kernels,examples,tests,bench} retape

flags=(-G Ninja -DROUTE="$route" -DCOMPONENTS="$(tr ' ' ';' <<<"$*")" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
if [[ ${*:-compiled} == compiled ]]; then
  flags+=(-DCMAKE_DISABLE_FIND_PACKAGE_{OpenMP,OneDNN,ZLIB,nlohmann_json,ICU,Vips,LibArchive,pugixml,MPI}"=ON")
elif [[ $1 == cuda ]]; then
  flags+=(-DRETAPE_USE_CUDA=ON -DCudnnFrontend_ROOT="$root/build/deps/cudnn-frontend")
fi

case $route in
install | archive)
  cmake -S retape --preset library
  if [[ $route == install ]]; then
    cmake --install retape/build/library --prefix "$work/first"
    mv "$work/first" prefix
  else
    cpack --config retape/build/library/CPackConfig.cmake -B archive
    mkdir prefix
    tar -xf archive/retape-*.tar.gz -C prefix --strip-components=1
  fi
  rm -r retape
  flags+=(-DCMAKE_PREFIX_PATH="$PWD/prefix")
  if cmake -B refused "${flags[@]}" -DCOMPONENTS=io -DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON &>refusal; then
    fail "retape::io was found without zlib"
  fi
  grep -q 'retape::io needs zlib' refusal || fail "the refusal does not name zlib"
  ;;
fetch)
  command -v git >/dev/null || exit 77
  git -C retape init --quiet --initial-branch=main
  git -C retape add .
  git -C retape -c user.name=check -c user.email= commit --quiet --message=Snapshot
  ;;
subdirectory) ;;
*) fail "there is no route '$route'" ;;
esac

cmake -B build --no-warn-unused-cli "${flags[@]}"
if grep '"command"' build/compile_commands.json | grep -E ' (-W[a-km-z]|-march|-O[0-9])'; then
  fail "our flags have reached the consumer"
fi
if [[ " $* " == *' compiled '* ]]; then
  grep '"command".*retape_compiled/' build/compile_commands.json >units || fail "retape::compiled has no sources"
  if grep -v ' -fno-math-errno ' units; then fail "the program's flags have not reached retape::compiled"; fi
fi
ctest --test-dir build --show-only | grep 'Total Tests: 0' || fail "our tests have reached the consumer"
cmake --build build
[[ $(find build -type f -executable -not -path '*/CMakeFiles/*' -not -path '*/_deps/*-src/*') == build/train ]] ||
  fail "our programs were built for the consumer"
[[ " $* " == *' compiled '* || -z $(find build -name libretape_compiled.a) ]] ||
  fail "retape::compiled was built for a header-only consumer"

if [[ " $* " == *' cli '* ]]; then
  "$root/tests/examples/check_custom_trainer.sh" "$PWD/build/train"
elif [[ " $* " == *' mpi '* ]]; then
  "$root/tests/mpirun.sh" -n 1 build/train
else
  build/train
fi
