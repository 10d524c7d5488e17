"""PyTorch's side of compare_budget.py: a step with per-block checkpointing, in its own process.

It starts from what budget_step wrote, and serves the requests of step_server.py.
"""

import argparse
import ctypes
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch_bert
import torch_vit
from step_server import Figures
from torch import Tensor, nn
from torch.nn import functional
from torch_training import read_into

BATCH = 16
Loss = Callable[[int], Tensor]


def vit(start: Path) -> tuple[nn.Module, Loss]:
    config = torch_vit.PRESETS["vit-tiny"]
    model = torch_vit.Vit(config)
    images = torch.empty(BATCH, config.channels, config.image_size, config.image_size)
    labels = torch.empty(BATCH, dtype=torch.long)
    read_into([*model.parameters(), images, labels], start)
    return model, lambda rows: functional.cross_entropy(model(images[:rows], True), labels[:rows])


def bert(start: Path) -> tuple[nn.Module, Loss]:
    config = torch_bert.PRESETS["bert-12"]
    model = torch_bert.Bert(config, dropout=0.1)
    ids, labels = (torch.empty(BATCH, config.length, dtype=torch.long) for _ in range(2))
    read_into([*model.parameters(), ids, labels], start)

    def loss(rows: int) -> Tensor:
        logits = model(ids[:rows], torch.zeros_like(ids[:rows]), checkpointing=True)
        return functional.cross_entropy(logits.flatten(0, 1), labels[:rows].flatten())

    return model, loss


def resident_bytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return 1024 * float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["vit-tiny", "bert-12"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    model, loss_of = (vit if args.model == "vit-tiny" else bert)(args.folder / "start0.f32")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step(rows: int) -> Figures:
        start = time.perf_counter()
        loss = loss_of(rows)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return {"seconds": time.perf_counter() - start, "loss": loss.item()}

    # Idle as in budget_step.cpp.
    model.eval()
    first_loss = step(1)["loss"]
    model.train()
    ctypes.CDLL(None).malloc_trim(0)
    idle = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")

    def measured_step() -> Figures:
        figures = step(BATCH) | {"first_loss": first_loss}
        return figures | {"resident_bytes": resident_bytes("VmHWM") - idle}

    print("ready", flush=True)
    for request in sys.stdin:
        reply = [[measured_step()] for _ in range(int(request.split()[1]))]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
