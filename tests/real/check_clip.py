"""check_clip.py TRAIN_CLIP [FOLDER]: trains a small CLIP on captioned Fashion-MNIST."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import huggingface_hub
import torch
import transformers
from PIL import Image
from runs import TWO_RANKS, check_with

ROOT = Path(__file__).parents[2]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def samples(shards):
    for path in sorted(shards.glob("test-*.tar")):
        with tarfile.open(path) as shard:
            files = [shard.extractfile(member).read() for member in shard]
        yield from zip(files[::3], map(int, files[2::3]), strict=True)


def check(runs):
    shards = runs.work / "shards"
    subprocess.run([sys.executable, ROOT / "tools/make_fashion_shards.py", shards], check=True)
    words = huggingface_hub.snapshot_download(MINILM, allow_patterns=["tokenizer*"])
    last = runs.train(
        "clip",
        *("--model", "clip-mnist", "--tokenizer", words),
        *("--train-data", shards / "train-{00..11}.tar"),
        *("--val-data", shards / "test-{00..01}.tar"),
        *("--class-names", shards / "names.txt", "--batch-size", 32, "--lr", 1e-3, "--warmup", 50),
        *("--schedule", "cosine", "--local-loss", "--grad-checkpointing"),
        launcher=TWO_RANKS,
    )[-1]
    runs.check(last["val_accuracy"] >= 0.75, f"zero-shot accuracy {last['val_accuracy']:.2%}")

    model = runs.load_model("clip", transformers.CLIPModel)
    processor = transformers.AutoProcessor.from_pretrained(runs.work / "clip/model")
    prompts = [f"a photo of a {name}." for name in (shards / "names.txt").read_text().splitlines()]
    files, labels = zip(*samples(shards), strict=True)
    images = [Image.open(io.BytesIO(file)) for file in files]
    with torch.no_grad():
        inputs = processor(text=prompts, images=images, padding=True, return_tensors="pt")
        output = model(inputs["input_ids"], inputs["pixel_values"])
    theirs = (output.logits_per_image.argmax(1) == torch.tensor(labels)).double().mean().item()
    runs.check(abs(theirs - last["val_accuracy"]) < 5e-4, f"in transformers {theirs:.2%}")


if __name__ == "__main__":
    check_with(check)
