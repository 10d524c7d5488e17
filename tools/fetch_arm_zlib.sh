#!/usr/bin/env bash
# Unpacks Debian's zlib for 64-bit ARM into build/deps/zlib-arm64, unless it is there. The tests of
# modules and optimizers save files, so the preset arm needs it. apt gets package lists of its own
# here, so that the system need not take on a second architecture.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$PWD/build/deps/zlib-arm64
if [[ -f $target/lib/libz.a ]]; then exit; fi

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
if ((EUID == 0)); then chown _apt "$work"; fi # apt then downloads as that user
cd "$work"
mkdir -p lists/partial
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
"${apt[@]}" update
"${apt[@]}" download zlib1g-dev:arm64
dpkg-deb --extract zlib1g-dev_*_arm64.deb unpacked

mkdir -p "$target"/{include,lib}
cp unpacked/usr/include/*.h "$target/include"
cp unpacked/usr/lib/aarch64-linux-gnu/libz.a "$target/lib"
