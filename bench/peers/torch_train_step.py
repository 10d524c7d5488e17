"""PyTorch's twin of train_step, in a process of its own.

It starts from what train_step wrote, and serves the requests of step_server.py.
"""

import argparse
import ctypes
import json
import math
import re
import sys
import time
from pathlib import Path

import torch

from peers.torch_workloads import Twin, twin_of
from support.step_server import Figures
from support.workloads import Workload


def peak_resident_bytes() -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return 1024 * float(found[1])


class Training:
    def __init__(self, twin: Twin, compiled: bool) -> None:
        self.twin = twin
        self.loss = torch.compile(twin.loss) if compiled else twin.loss
        self.optimizer = torch.optim.AdamW(twin.model.parameters(), lr=0, fused=True)

    def loss_and_norm(self) -> Figures:
        loss = self.twin.loss()
        loss.backward()
        gradients = [p.grad for p in self.twin.model.parameters() if p.grad is not None]
        norm = math.hypot(*(gradient.double().norm().item() for gradient in gradients))
        return {"loss": loss.item(), "grad_norm": norm}

    def check(self) -> Figures:
        """As in train_step.cpp."""
        self.twin.model.eval()
        figures = self.loss_and_norm()
        self.optimizer.zero_grad()
        self.optimizer.param_groups[0]["lr"] = 1e-4
        self.twin.model.train()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return figures

    def step(self) -> Figures:
        start = time.perf_counter()
        loss = self.loss()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "loss": loss.item(), "resident_bytes": peak_resident_bytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sizes", type=int, nargs=3, help="batch, layers and length")
    parser.add_argument("mode", choices=["plain", "checkpointed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--only-masked", action="store_true")
    args = parser.parse_args()
    workload, start = Workload(args.model, *args.sizes), args.folder / "start0.f32"
    training = Training(
        twin_of(workload, args.mode == "checkpointed", start, args.only_masked), args.compile
    )

    requests = {"check": training.check, "step": training.step}
    print("ready", flush=True)
    for line in sys.stdin:
        request, count = line.split()
        print(json.dumps([[requests[request]()] for _ in range(int(count))]), flush=True)


if __name__ == "__main__":
    main()
