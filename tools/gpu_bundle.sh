#!/usr/bin/env bash
# Builds build/gpu-bundle.tar.xz, which checks and times retape on an offline machine with a GPU and
# no compiler. docs/gpu-bundle.md is its manual.
#   tools/gpu_bundle.sh BANKING77   the folder with train.csv and test.csv of that data set
set -euo pipefail

fail() {
  echo "gpu_bundle.sh: $*" >&2
  exit 1
}

banking77=${1:-${RETAPE_TEST_DATA:+$RETAPE_TEST_DATA/banking77}}
[[ -f $banking77/train.csv && -f $banking77/test.csv ]] ||
  fail "name the folder with Banking77's train.csv and test.csv: tools/gpu_bundle.sh FOLDER"
banking77=$(realpath "$banking77")
command -v "${CUDACXX:-nvcc}" >/dev/null || fail 'it needs nvcc, from CUDA 13, on PATH'
cd "$(dirname "$0")/.."

build=build/gpu-bundle
bundle=$build/stage/gpu-bundle
archive=build/gpu-bundle.tar.xz
most_bytes=$((40 << 20))
programs=(gpu_bench gpu_tests train_bert train_vit)

./setup.sh python3-venv curl xz-utils
tools/fetch_cudnn_frontend.sh
rm -rf "$archive" "$bundle"
mkdir -p "$bundle"/{bin,lib,data,bench}

tokenizer=build/deps/minilm-tokenizer
for file in tokenizer.json tokenizer_config.json; do
  [[ -f $tokenizer/$file ]] && continue
  curl --fail --silent --show-error --location --create-dirs --output "$tokenizer/partial" \
    "${HF_ENDPOINT:-https://huggingface.co}/sentence-transformers/all-MiniLM-L6-v2/resolve/main/$file"
  mv "$tokenizer/partial" "$tokenizer/$file"
done
fashion=/usr/share/datasets/fashion-mnist
[[ -d $fashion ]] || fashion=data/fashion-mnist
python3 tools/gpu_bundle/make_data.py "$fashion" "$banking77" "$tokenizer" "$bundle/data"

# This machine's own GPU, if it has one, need not be the one that the bundle is for.
cmake --preset gpu-bundle --log-level=WARNING -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-90}"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${programs[@]}"
cp "${programs[@]/#/$build/bin/}" "$bundle/bin"

# The other machine brings the C library, and CUDA's libraries with its PyTorch.
ldd "${programs[@]/#/$build/bin/}" | awk '$2 == "=>" && $3 ~ /^\// { print $1, $3 }' | sort -u |
  grep -vE '^lib(c|m|dl|rt|pthread|cublasLt|cudnn|nccl|nvrtc|nvrtc-builtins)\.so' |
  while read -r name path; do cp -L "$path" "$bundle/lib/$name"; done

cp tools/gpu_bundle/{run,stages}.sh tests/cuda/{env_launch,nccl_faults}.sh "$bundle"
(cd bench && cp --parents compare_gpu.py peers/*.py support/*.py "../$bundle/bench")
git describe --always --dirty >"$bundle/REVISION" 2>/dev/null || echo unknown >"$bundle/REVISION"

# The programs share most of their code, so one large window takes them all.
tar -C "$build/stage" -c gpu-bundle --sort=name | xz --x86 --lzma2=preset=4,dict=128MiB >"$archive.partial"
bytes=$(stat -c %s "$archive.partial")
((bytes <= most_bytes)) || fail "$archive.partial has $bytes bytes, and the limit is $most_bytes"
mv "$archive.partial" "$archive"
echo "$archive: $((bytes >> 10)) KiB"
