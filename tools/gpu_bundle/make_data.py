"""Writes the GPU bundle's data, and model folders without weights."""

import argparse
import csv
import gzip
import json
import shutil
import struct
from pathlib import Path

TRAINING_IMAGES = 20_000
ROW_TOKENS = 384
CREDITS = """\
fashion-*: Fashion-MNIST, by Zalando Research (MIT). The training set is cut short.
banking77-*: Banking77, by PolyAI (CC BY 4.0). The long rows join its questions.
*/tokenizer*.json: from sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0).
"""


def copy_idx(source: Path, target: Path, most: int) -> None:
    """Unpacks at most so many items, since the archive compresses them better than gzip."""
    data = gzip.decompress(source.read_bytes())
    start = 4 + 4 * data[3]
    (count,) = struct.unpack(">I", data[4:8])
    kept = min(count, most)
    end = start + (len(data) - start) // count * kept
    target.write_bytes(data[:4] + struct.pack(">I", kept) + data[8:end])


def write_long_rows(source: Path, target: Path) -> None:
    """Each row has more words than the model takes tokens, so every batch is full."""
    with source.open(newline="", encoding="utf-8-sig") as file:
        questions = list(csv.DictReader(file))
    with target.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["text", "category"])
        for first in range(0, len(questions), 5):
            words: list[str] = []
            for question in questions[first:]:
                words += question["text"].split()
                if len(words) >= ROW_TOKENS:
                    table.writerow([" ".join(words), questions[first]["category"]])
                    break


def write_model(folder: Path, config: dict[str, object], tokenizer: Path | None = None) -> None:
    """What the config leaves out has the size of the base model."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    if tokenizer:
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(tokenizer / name, folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("fashion", "banking77", "tokenizer", "output"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()

    for split, name in (("train", "train"), ("t10k", "test")):
        for kind in ("images-idx3-ubyte", "labels-idx1-ubyte"):
            source = args.fashion / f"{split}-{kind}.gz"
            copy_idx(source, args.output / f"fashion-{name}-{kind}", TRAINING_IMAGES)
        shutil.copyfile(args.banking77 / f"{name}.csv", args.output / f"banking77-{name}.csv")
    write_long_rows(args.banking77 / "train.csv", args.output / "banking77-long.csv")

    small: dict[str, object] = {
        "model_type": "bert",
        "hidden_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 512,
    }
    write_model(args.output / "bert-small", small, args.tokenizer)
    write_model(args.output / "bert-base", {"model_type": "bert"}, args.tokenizer)
    write_model(args.output / "vit-base", {"model_type": "vit"})
    (args.output / "CREDITS").write_text(CREDITS)


if __name__ == "__main__":
    main()
