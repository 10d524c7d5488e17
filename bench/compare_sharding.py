"""Times a sharded ViT step beside an unsharded one, and beside PyTorch's ZeroRedundancyOptimizer.

Every rank has one thread. A step's time is that of its slowest rank, and each ratio is taken within
a round.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from functools import partial

import torch

from compare_ddp import CHECKED_STEPS, DDP_BUCKET_MIB, MPIRUN, RANKS, milliseconds, seconds
from peers.torch_training import require_same_loss
from peers.torch_vit import PRESETS
from support.rounds import interleave, ratio
from support.step_server import StepServer, peer_command, step_server

LEVELS = {"none": "parallel", "optimizer": "optimizer", "gradients": "gradients"}


def compare(ours: StepServer, peers: dict[str, StepServer], rounds: int) -> None:
    sides = {level: partial(ours.step, mode) for level, mode in LEVELS.items()}
    sides |= {name: partial(peer.step, "parallel") for name, peer in peers.items()}
    for _ in range(CHECKED_STEPS):
        first, *others = (step() for step in sides.values())
        for other in others:
            for rank in range(RANKS):
                require_same_loss(first[rank], other[rank])
    print(f"  all sides' first {CHECKED_STEPS} losses are equal")

    times = {side: seconds(results) for side, results in interleave(sides, rounds).items()}
    for side, values in times.items():
        print(f"  {side}: {milliseconds(values)}")
    peer = min(peers, key=lambda side: statistics.median(times[side]))
    for level in "optimizer", "gradients":
        print(f"  sharding {level} takes {ratio(times[level], times['none'], '.3f')} of none")
        print(f"    speed-up over {peer}: {ratio(times[peer], times[level])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/vit_step")
    parser.add_argument("--preset", choices=PRESETS, default="vit-tiny")
    parser.add_argument("--batch", type=int, default=16, help="per rank")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()

    print(f"{args.preset}, {RANKS} ranks, batch {args.batch} per rank, PyTorch {torch.__version__}")
    on_ranks = partial(step_server, launcher=MPIRUN, ranks=RANKS)
    with ExitStack() as stack:
        workload = (args.preset, args.batch, 1, stack.enter_context(tempfile.TemporaryDirectory()))
        ours = stack.enter_context(on_ranks(args.program, *workload))
        peers = {
            f"ZeRO with buckets of {size} MiB": stack.enter_context(
                on_ranks(*peer_command("ddp_step"), *workload, size, "--zero")
            )
            for size in DDP_BUCKET_MIB
        }
        compare(ours, peers, args.rounds)


if __name__ == "__main__":
    main()
