"""Writes Fashion-MNIST as WebDataset shards for train_clip, captioned from the class names.

Needs Pillow. The captions are templates, not descriptions by people.
"""

import argparse
import gzip
import io
import tarfile
from pathlib import Path

from PIL import Image

NAMES = ["t-shirt", "trouser", "pullover", "dress", "coat"]
NAMES += ["sandal", "shirt", "sneaker", "bag", "ankle boot"]
# train_clip's own prompt, "a photo of a {}.", is not among them.
TEMPLATES = ["a {}", "a picture of a {}.", "a small photo of the {}", "this is a grey {}."]
SIDE = 28
SHARD_SAMPLES = 5000


def add_sample(shard: tarfile.TarFile, number: int, pixels: bytes, label: int) -> None:
    image = io.BytesIO()
    Image.frombytes("L", (SIDE, SIDE), pixels).save(image, "PNG")
    caption = TEMPLATES[number % len(TEMPLATES)].format(NAMES[label])
    files = {"png": image.getvalue(), "txt": caption.encode(), "cls": str(label).encode()}
    for extension, content in files.items():
        member = tarfile.TarInfo(f"{number:05}.{extension}")
        member.size = len(content)
        shard.addfile(member, io.BytesIO(content))


def write_split(source: Path, prefix: str, target: Path) -> None:
    images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    for first in range(0, len(labels), SHARD_SAMPLES):
        with tarfile.open(f"{target}-{first // SHARD_SAMPLES:02}.tar", "w") as shard:
            for k in range(first, min(first + SHARD_SAMPLES, len(labels))):
                add_sample(shard, k, images[k * SIDE**2 : (k + 1) * SIDE**2], labels[k])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    write_split(args.source, "train", args.output / "train")
    write_split(args.source, "t10k", args.output / "test")
    (args.output / "names.txt").write_text("\n".join(NAMES) + "\n")


if __name__ == "__main__":
    main()
