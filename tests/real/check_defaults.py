"""check_defaults.py TRAIN_BERT [PART...]: holds the default flags against a sweep of --lr.

The parts are vit, bert and lora; by default, all run. train_vit lies beside train_bert. Needs
$RETAPE_TEST_DATA and Fashion-MNIST.
"""

import csv
import gzip
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
from PIL import Image
from runs import Runs

MARGIN = 0.05
FASHION = [Path("/usr/share/datasets/fashion-mnist"), Path("data/fashion-mnist")]


def download(name):
    return huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])


def compare(runs, name, flags, rates):
    def accuracy(*more):
        return runs.train(name, *flags, *more)[-1]["val_accuracy"]

    usual = accuracy()
    sweep = {rate: accuracy("--lr", rate) for rate in rates}
    listed = ", ".join(f"{rate:g}: {value:.1%}" for rate, value in sweep.items())
    runs.check(usual >= max(sweep.values()) - MARGIN, f"{name}: defaults {usual:.1%}; {listed}")


def class_folders(folder, split, count):
    source = next(path for path in FASHION if path.exists())

    def read(kind, offset):
        packed = (source / f"{split}-{kind}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=offset)

    images = read("images-idx3", 16).reshape(-1, 28, 28)
    for number, label in enumerate(read("labels-idx1", 8)[:count]):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(folder / str(label) / f"{number}.png")
    return folder


def vit(runs):
    flags = ["--model", download("google/vit-base-patch16-224")]
    flags += ["--train-data", class_folders(runs.work / "train", "train", 480)]
    flags += ["--val-data", class_folders(runs.work / "test", "t10k", 500)]
    flags += "--image-size 64 --batch-size 16 --max-steps 30".split()
    compare(runs, "vit", flags, [3e-5, 1e-4, 3e-4, 1e-3])


def banking_flags(runs):
    with (runs.data / "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    with (runs.work / "tenth.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows[::10]])
    flags = ["--model", download("sentence-transformers/all-MiniLM-L6-v2")]
    flags += ["--train-data", runs.work / "tenth.csv", "--label-column", "category"]
    return [*flags, "--val-data", runs.data / "banking77/test.csv"]


def bert(runs):
    compare(runs, "bert", banking_flags(runs), [5e-5, 2e-4, 5e-4, 1e-3])


def lora(runs):
    compare(runs, "lora", [*banking_flags(runs), "--lora-rank", 8], [1e-3, 3e-3, 1e-2, 2e-2])


PARTS = {"vit": vit, "bert": bert, "lora": lora}
passed = True
for part in sys.argv[2:] or PARTS:
    program = Path(sys.argv[1]).with_name("train_vit" if part == "vit" else "train_bert")
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(program, Path(scratch))
        PARTS[part](runs)
    passed &= runs.passed
sys.exit(0 if passed else 1)
