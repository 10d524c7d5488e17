"""check_formats.py DECODE_IMAGE: compares retape's pixels with Pillow's, for many kinds of file."""

import io
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from image_kinds import all_kinds
from PIL import Image, ImageOps

# Lossy decoders, and the division by a premultiplied alpha, may round differently.
GREY_LEVELS = 2
# A file that Pillow reads may be refused only for one of these causes.
REFUSALS = [
    "YCbCr",
    "CIELAB",
    "bands that are not colours",
    "two separate planes",
    "5 channels",
    "binary PGM",
    "-12-bit-",
]


def pillow_pixels(content):
    """Returns the upright picture on white, or None if Pillow cannot read it."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    except (OSError, ValueError):
        return None
    if image.mode.startswith("I"):  # Pillow would clip these at 255.
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    image = image.convert("RGB") if image.mode == "LAB" else image
    white = Image.new("RGBA", image.size, "white")
    return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"), int)


def outcome(file, expected):
    if expected is None:
        return "not read by Pillow"
    if Path(f"{file}.txt").exists():
        cause = Path(f"{file}.txt").read_text()
        return "refused" if any(known in cause for known in REFUSALS) else f"MISS {cause}"
    pixels = np.array(Image.open(f"{file}.ppm"), int)
    same = pixels.shape == expected.shape and np.abs(pixels - expected).max() <= GREY_LEVELS
    return "the same" if same else f"MISS {file.name} differs"


def main(scratch):
    expected = {}
    for name, *contents in all_kinds():
        (scratch / name).write_bytes(contents[0])
        expected[scratch / name] = pillow_pixels(contents[-1])
    subprocess.run([sys.argv[1], *expected], check=True)
    counts = Counter(outcome(file, pixels) for file, pixels in expected.items())
    for text, count in counts.most_common():
        print(f"{count:5} {text}")
    return counts["the same"] > 0 and not any(text.startswith("MISS") for text in counts)


warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as folder:
    sys.exit(0 if main(Path(folder)) else "the pixels differ from Pillow's")
