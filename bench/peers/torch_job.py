"""A job of support/jobs.py in transformers, with fused AdamW and fused attention.

It serves the requests of step_server.py. The one request, "step", takes the next batches, and
times each with its collation. Texts are tokenized beforehand, as in the trainer.
"""

import argparse
import json
import random
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from support.jobs import BATCH, read_idx, read_texts

Batch = dict[str, Tensor]
# Hugging Face's Trainer sorts so many batches together for `group_by_length`.
GROUPED_BATCHES = 50


def shuffled_batches(count: int, lengths: list[int] | None = None) -> Iterator[list[int]]:
    generator = random.Random(0)
    while True:
        order = generator.sample(range(count), count)
        for start in range(0, count, GROUPED_BATCHES * BATCH):
            group = order[start : start + GROUPED_BATCHES * BATCH]
            if lengths:
                group.sort(key=lengths.__getitem__)
            batches = [group[k : k + BATCH] for k in range(0, len(group) - BATCH + 1, BATCH)]
            yield from generator.sample(batches, len(batches))


def text_job(args: argparse.Namespace) -> tuple[torch.nn.Module, Iterator[Batch]]:
    texts, names = zip(*read_texts(args.data), strict=True)
    classes = sorted(set(names))
    labels = torch.tensor([classes.index(name) for name in names])
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    encoded = tokenizer(list(texts), truncation=True, max_length=args.max_length)["input_ids"]
    rows = [torch.tensor(ids) for ids in encoded]
    config = transformers.AutoConfig.from_pretrained(args.model, num_labels=len(classes))
    kind = transformers.AutoModelForSequenceClassification
    has_weights = (args.model / "model.safetensors").exists()
    model = (
        kind.from_pretrained(args.model, config=config) if has_weights else kind.from_config(config)
    )

    def batches() -> Iterator[Batch]:
        lengths = [len(row) for row in rows] if args.grouped else None
        for samples in shuffled_batches(len(rows), lengths):
            ids = pad_sequence([rows[k] for k in samples], True, config.pad_token_id)
            mask = ids != config.pad_token_id
            yield {"input_ids": ids, "attention_mask": mask, "labels": labels[samples]}

    return model, batches()


def image_job(args: argparse.Namespace) -> tuple[torch.nn.Module, Iterator[Batch]]:
    def tensor_of(path: Path) -> Tensor:
        shape, data = read_idx(path)
        return torch.frombuffer(bytearray(data), dtype=torch.uint8).view(shape)

    images = tensor_of(args.data)
    labels = tensor_of(args.data.with_name(args.data.name.replace("images-idx3", "labels-idx1")))
    config = transformers.AutoConfig.from_pretrained(args.model, num_labels=int(labels.max()) + 1)

    def batches() -> Iterator[Batch]:
        for samples in shuffled_batches(len(images)):
            pixels = images[samples].unsqueeze(1) / 127.5 - 1
            pixels = functional.interpolate(pixels, config.image_size, mode="bilinear")
            yield {"pixel_values": pixels, "labels": labels[samples].long()}

    return transformers.AutoModelForImageClassification.from_config(config), batches()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("max_length", type=int, help="0 for images")
    parser.add_argument("threads", type=int)
    for flag in ("--grouped", "--bf16", "--compile"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    model, batches = text_job(args) if args.max_length > 0 else image_job(args)
    model.train()
    forward = torch.compile(model) if args.compile else model
    parameters = list(model.parameters())
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)

    def step() -> dict[str, float]:
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
            loss = forward(**next(batches)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {"seconds": time.perf_counter() - start, "resident_bytes": resident}

    print("ready", flush=True)
    for request in sys.stdin:
        print(json.dumps([[step()] for _ in range(int(request.split()[1]))]), flush=True)


if __name__ == "__main__":
    main()
