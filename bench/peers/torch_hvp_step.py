"""PyTorch's twin of hvp_step, in a process of its own.

Its fused attention has no second derivative, so a product takes the unfused one. It is two calls of
torch.autograd.grad, since torch.autograd.functional.hvp makes three.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from peers.torch_train_step import peak_resident_bytes
from peers.torch_workloads import Twin, twin_of
from support.step_server import Figures
from support.workloads import Workload


def measure(work: Callable[[], Sequence[Tensor]]) -> Figures:
    start = time.perf_counter()
    result = work()
    figures = {"seconds": time.perf_counter() - start, "resident_bytes": peak_resident_bytes()}
    return figures | {"norm": math.hypot(*(part.double().norm().item() for part in result))}


class Products:
    def __init__(self, twin: Twin) -> None:
        self.twin = twin
        self.parameters = list(twin.model.parameters())
        self.vector = [parameter.detach().clone() for parameter in self.parameters]
        self.recorded: Sequence[Tensor] = []
        twin.model.eval()

    def record(self) -> Sequence[Tensor]:
        return torch.autograd.grad(self.twin.loss(), self.parameters, create_graph=True)

    def train(self) -> Figures:
        self.twin.model.train()
        self.recorded = []
        return {"seconds": 0}

    def gradient(self) -> Figures:
        return measure(lambda: torch.autograd.grad(self.twin.loss(), self.parameters))

    def hvp(self) -> Figures:
        with sdpa_kernel(SDPBackend.MATH):
            return measure(lambda: torch.autograd.grad(self.record(), self.parameters, self.vector))

    def repeated(self) -> Figures:
        with sdpa_kernel(SDPBackend.MATH):
            self.recorded = self.recorded or self.record()
            return measure(
                lambda: torch.autograd.grad(
                    self.recorded, self.parameters, self.vector, retain_graph=True
                )
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sizes", type=int, nargs=3, help="batch, layers and length")
    parser.add_argument("mode", choices=["plain", "checkpointed"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    workload, start = Workload(args.model, *args.sizes), args.folder / "start0.f32"
    products = Products(twin_of(workload, args.mode == "checkpointed", start, True))

    print("ready", flush=True)
    for line in sys.stdin:
        request, count = line.split()
        print(json.dumps([[getattr(products, request)()] for _ in range(int(count))]), flush=True)


if __name__ == "__main__":
    main()
