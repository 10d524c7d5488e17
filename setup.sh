#!/usr/bin/env bash
# Installs what is missing of the build tools, the libraries and Fashion-MNIST; does nothing when
# all is there. Arguments name further apt packages to install.
set -euo pipefail
cd "$(dirname "$0")"

packages=(g++ cmake ninja-build ccache libeigen3-dev libdnnl-dev zlib1g-dev libcli11-dev
  libopenmpi-dev openmpi-bin nlohmann-json3-dev libicu-dev libvips-dev libarchive-dev
  libpugixml-dev libcurl4-openssl-dev libssl-dev pkg-config doctest-dev time "$@")

apt_get() {
  local sudo=()
  if ((EUID != 0)); then sudo=(sudo); fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 "$@"
}

have_data() { [[ -d /usr/share/datasets/fashion-mnist || -d data/fashion-mnist ]]; }

install_packages() {
  local missing=() package
  for package in "${packages[@]}"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)) && have_data; then return; fi

  apt_get update
  if ! have_data; then
    if apt-cache show dataset-fashion-mnist &>/dev/null; then
      missing+=(dataset-fashion-mnist)
    else
      missing+=(curl)
    fi
  fi
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# The sums are of the unpacked files, so they hold for Debian's repacked copies as well.
download_data() {
  local publisher=http://fashion-mnist.s3-website.eu-central-1.amazonaws.com
  local partial=data/fashion-mnist.partial name sum
  mkdir -p "$partial"
  while read -r name sum; do
    curl --fail --location --retry 3 --output "$partial/$name.gz" "$publisher/$name.gz"
    if [[ $(gzip -dc "$partial/$name.gz" | sha256sum) != "$sum  -" ]]; then
      echo "setup.sh: $partial/$name.gz has the wrong checksum" >&2
      exit 1
    fi
  done <<'SUMS'
train-images-idx3-ubyte c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
train-labels-idx1-ubyte bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
t10k-images-idx3-ubyte 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
t10k-labels-idx1-ubyte 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
SUMS
  mv "$partial" data/fashion-mnist
}

if command -v apt-get >/dev/null; then
  install_packages
else
  echo "setup.sh: no apt here, so these or their equivalents are up to you: ${packages[*]}" >&2
fi
have_data || download_data
