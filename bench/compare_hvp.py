"""Times Hessian-vector products of a 6-layer BERT beside its gradient, and beside PyTorch's.

It first checks that both sides' products have the same norm. It then compares their memory on one
long sequence, each side in a new process.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from support.rounds import interleave, ratio
from support.step_server import Figures, StepServer, peer_command, step_server
from support.workloads import WORKLOADS, Workload

PEER = peer_command("torch_hvp_step")


@contextmanager
def both_sides(program: str, workload: Workload, mode: str) -> Iterator[dict[str, StepServer]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        step_server(program, *workload, mode, folder) as ours,
        step_server(*PEER, *workload, mode, folder) as theirs,
    ):
        yield {"retape": ours, "PyTorch": theirs}


def checked_products(sides: dict[str, StepServer]) -> dict[str, Figures]:
    results = {name: side.step("hvp")[0] for name, side in sides.items()}
    ours, theirs = (figures["norm"] for figures in results.values())
    if not math.isclose(ours, theirs, rel_tol=1e-3):
        raise SystemExit(f"the products' norms differ: retape {ours}, PyTorch {theirs}")
    return results


def compare_times(sides: dict[str, StepServer], rounds: int) -> None:
    times = interleave(
        {
            (name, request): partial(side.seconds_per_step, request)
            for request in ("gradient", "hvp", "repeated")
            for name, side in sides.items()
        },
        rounds,
    )
    for (name, request), seconds in times.items():
        gradients = ratio(seconds, times[name, "gradient"])
        print(f"  {name}, {request}: {1000 * statistics.median(seconds):.0f} ms, {gradients}")
    for request in "hvp", "repeated":
        speed_up = ratio(times["PyTorch", request], times["retape", request])
        print(f"  speed-up of {request}: {speed_up}")


def compare_memory(program: str, workload: Workload) -> None:
    for mode in "plain", "checkpointed":
        with both_sides(program, workload, mode) as sides:
            results = checked_products(sides)
        for name, figures in results.items():
            resident = figures["resident_bytes"] / 2**20
            print(f"  {name}, {mode}: {resident:.0f} MiB resident, {figures['seconds']:.1f} s")
        share = results["retape"]["resident_bytes"] / results["PyTorch"]["resident_bytes"]
        print(f"  retape takes {share:.1%} of PyTorch's memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/hvp_step")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--length", type=int, default=2048, help="of the long sequence; 0 for none")
    args = parser.parse_args()

    workload = WORKLOADS["bert"]
    print(f"{workload}, PyTorch {torch.__version__}, as multiples of each side's gradient")
    with both_sides(args.program, workload, "plain") as sides:
        checked_products(sides)
        compare_times(sides, args.rounds)
        print("with dropout")
        for side in sides.values():
            side.step("train")
        compare_times(sides, args.rounds)
    if args.length:
        print(f"one sequence of {args.length} tokens")
        compare_memory(args.program, workload._replace(batch=1, length=args.length))


if __name__ == "__main__":
    main()
