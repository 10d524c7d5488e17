"""Times convolutions, poolings and interpolation beside PyTorch's, both with channels last."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

from support.rounds import interleave, ratio
from support.step_server import step_server

Op = Callable[..., torch.Tensor]
MAP = (2, 64, 64, 256)
# The twins of image_ops.cpp's cases: the input, the weight if there is one, and the op.
CASES: dict[str, tuple[tuple[int, ...], tuple[int, ...], Op]] = {
    "conv3x3": (MAP, (256, 256, 3, 3), partial(functional.conv2d, padding=1)),
    "conv3x3_stride2": (MAP, (256, 256, 3, 3), partial(functional.conv2d, stride=2, padding=1)),
    "conv1x1": ((2, 64, 64, 384), (256, 384, 1, 1), functional.conv2d),
    "depthwise": (MAP, (256, 1, 3, 3), partial(functional.conv2d, padding=1, groups=256)),
    "transposed": (
        (2, 32, 32, 768),
        (768, 384, 2, 2),
        partial(functional.conv_transpose2d, stride=2),
    ),
    "max_pool": ((2, 64, 64, 768), (), partial(functional.max_pool2d, kernel_size=2)),
    "avg_pool": ((2, 64, 64, 768), (), partial(functional.avg_pool2d, kernel_size=2)),
    "bilinear": (MAP, (), partial(functional.interpolate, size=128, mode="bilinear")),
}
STEPS = 5


def pattern(shape: tuple[int, ...]) -> torch.Tensor:
    return (torch.arange(math.prod(shape)) * 37 % 101 / 100 - 0.5).reshape(shape)


class Peer:
    def __init__(self, name: str) -> None:
        images, weight, self.op = CASES[name]
        self.inputs = [pattern(images).permute(0, 3, 1, 2).requires_grad_()]
        if weight:
            self.inputs.append(
                pattern(weight).to(memory_format=torch.channels_last).requires_grad_()
            )
        self.gradient = pattern(self.op(*self.inputs).permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)

    def last_gradient(self) -> torch.Tensor:
        return torch.autograd.grad(self.op(*self.inputs), self.inputs, self.gradient)[-1]

    def seconds(self) -> float:
        times = []
        for _ in range(STEPS):
            start = time.perf_counter()
            self.last_gradient()
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/image_ops")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    torch.set_num_threads(2)
    with step_server(args.program) as server:
        for name in CASES:
            peer = Peer(name)
            norm = peer.last_gradient().double().norm().item()
            if not math.isclose(server.step(name)[0]["norm"], norm, rel_tol=1e-3):
                raise SystemExit(f"{name}: the gradients differ")
            sides: dict[str, Callable[[], float]] = {
                "retape": partial(server.seconds_per_step, name, STEPS),
                "PyTorch": peer.seconds,
            }
            times = interleave(sides, args.rounds)
            medians = ", ".join(
                f"{s} {1000 * statistics.median(t):.1f} ms" for s, t in times.items()
            )
            print(f"{name}: {medians}; speed-up {ratio(times['PyTorch'], times['retape'])}")


if __name__ == "__main__":
    main()
