"""The training jobs on real data that compare_trainers.py times, as folders and files."""

import csv
import gzip
import struct
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import transformers

BATCH = 32
FULL_ROW = 96
NAMES = ("banking77", "bert-full-rows", "vit")


@dataclass(frozen=True)
class Job:
    """`model` is a Hugging Face folder. Without weights, both sides start at random."""

    trainer: str
    model: Path
    data: Path
    max_length: int = 0

    def flags(self) -> list[object]:
        flags: list[object] = ["--model", self.model, "--train-data", self.data]
        if self.trainer == "train_bert":
            flags += ["--max-length", self.max_length, "--label-column", "category"]
        return [*flags, "--batch-size", BATCH, "--lr", 1e-4, "--clip-grad-norm", 1]


def read_texts(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def read_idx(path: Path) -> tuple[tuple[int, ...], bytes]:
    data = gzip.decompress(path.read_bytes())
    end = 4 + 4 * data[3]
    return struct.unpack(f">{data[3]}I", data[4:end]), data[end:]


def full_rows(minilm: Path, banking77: Path, folder: Path) -> Job:
    """Joins questions of one intent, until each text has more words than a row has tokens."""
    pending: dict[str, list[str]] = defaultdict(list)
    with (folder / "joined.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["text", "category"])
        for text, intent in read_texts(banking77):
            pending[intent] += text.split()
            if len(pending[intent]) >= FULL_ROW:
                table.writerow([" ".join(pending.pop(intent)), intent])
    transformers.AutoTokenizer.from_pretrained(minilm).save_pretrained(folder / "bert")
    transformers.BertConfig(
        num_hidden_layers=5, hidden_size=320, num_attention_heads=5, intermediate_size=1280
    ).save_pretrained(folder / "bert")
    return Job("train_bert", folder / "bert", folder / "joined.csv", FULL_ROW)


def vit(images: Path, folder: Path) -> Job:
    """The images are enlarged to 12 x 12 patches, which makes 145 tokens."""
    transformers.ViTConfig(
        num_hidden_layers=8,
        hidden_size=256,
        num_attention_heads=4,
        intermediate_size=1024,
        image_size=48,
        patch_size=4,
        num_channels=1,
    ).save_pretrained(folder / "vit")
    return Job("train_vit", folder / "vit", images)


def make_job(name: str, minilm: Path, banking77: Path, images: Path, folder: Path) -> Job:
    if name == "banking77":
        return Job("train_bert", minilm, banking77, 128)
    return full_rows(minilm, banking77, folder) if name == "bert-full-rows" else vit(images, folder)
