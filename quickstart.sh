#!/usr/bin/env bash
# Builds train_vit and trains a small ViT on Fashion-MNIST, with checkpointing on.
# Arguments go to train_vit and override the ones below: ./quickstart.sh --epochs 5
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)

"$root/setup.sh"
cmake -S "$root" --preset release --log-level=WARNING
cmake --build "$root/build/release" --target train_vit

data=/usr/share/datasets/fashion-mnist
[[ -d $data ]] || data=$root/data/fashion-mnist

exec "$root/build/release/bin/train_vit" --model vit-mnist \
  --train-data "$data/train-images-idx3-ubyte.gz" --val-data "$data/t10k-images-idx3-ubyte.gz" \
  --epochs 2 --batch-size 128 --optimizer adamw --lr 2e-3 --weight-decay 0.05 \
  --warmup 100 --schedule cosine --grad-checkpointing "$@"
