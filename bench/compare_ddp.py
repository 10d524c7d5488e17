"""Times a data-parallel ViT step in retape and in PyTorch DDP, in interleaved rounds.

Every rank has one thread. A step's time is that of its slowest rank, and each ratio is taken within
a round.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch

from peers.torch_training import require_same_loss
from peers.torch_vit import PRESETS
from support.rounds import interleave, ratio, spread
from support.step_server import Figures, StepServer, peer_command, slowest, step_server

RANKS = 2
# Ranks are not pinned, as under torchrun: gloo's own threads may take whichever core is free.
MPIRUN = [
    *f"mpirun -n {RANKS} --stdin none --bind-to none -x OMP_NUM_THREADS=1".split(),
    *"--mca btl self,vader --mca oob_tcp_if_include lo".split(),
    *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
]
# DDP's default, and retape's. The faster of the two is the peer.
DDP_BUCKET_MIB = (25, 4)
# Losses after the first depend on the other rank's gradients. These steps also get DDP past the
# rebuilding of its buckets.
CHECKED_STEPS = 3

# By round, then by rank.
Rounds = list[list[Figures]]


def seconds(rounds: Rounds) -> list[float]:
    return [slowest(ranks) for ranks in rounds]


def milliseconds(values: list[float]) -> str:
    return spread([1000 * value for value in values], ".1f", " ms")


def check_losses(ours: StepServer, peers: list[StepServer]) -> None:
    expected = ours.steps("parallel", CHECKED_STEPS)
    for peer in peers:
        for own, other in zip(expected, peer.steps("parallel", CHECKED_STEPS), strict=True):
            for rank in range(RANKS):
                require_same_loss(own[rank], other[rank])
    print(f"  each rank's first {CHECKED_STEPS} losses equal DDP's")


def report_speed(results: dict[str, Rounds], peers: list[str]) -> None:
    times = {side: seconds(rounds) for side, rounds in results.items()}
    for side in ("retape", *peers, "one rank", "side by side"):
        print(f"  {side}: {milliseconds(times[side])}")
    own = times["retape"]
    peer = min(peers, key=lambda side: statistics.median(times[side]))
    print(f"  speed-up over {peer}: {ratio(times[peer], own)}")
    one_rank = [RANKS * time for time in times["one rank"]]
    print(f"  throughput against one rank: {ratio(one_rank, own)}")
    # The ceiling of the line above: two busy cores also share caches and memory.
    print(f"  the same without communication: {ratio(one_rank, times['side by side'])}")
    print(f"  step time against side by side: {ratio(own, times['side by side'], '.3f')}")


def report_trace(traced: Rounds, buckets: Rounds) -> None:
    schedule = [max(rank["schedule"] / rank["seconds"] for rank in ranks) for ranks in traced]
    print(f"  building the schedule: {spread(schedule, '.3%', ' of the step')}")

    alone = seconds(buckets)
    layout = buckets[0][0]
    print(
        f"  {layout['buckets']:.0f} buckets of {layout['bytes'] / 2**20:.1f} MiB in all,"
        f" reduced alone: {milliseconds(alone)}"
    )
    # The other rank's wait is for this one's computation, not for communication.
    last = [min(ranks, key=lambda rank: rank["wait"]) for ranks in traced]
    waits, polls = [rank["wait"] for rank in last], [rank["polls"] for rank in last]
    print("  on the rank that ends backward last:")
    print(f"    the header before backward: {milliseconds([rank['header'] for rank in last])}")
    print(f"    launches and polls during backward: {milliseconds(polls)}")
    print(f"    the wait after backward: {milliseconds(waits)}")
    hidden = [1 - wait / whole for wait, whole in zip(waits, alone, strict=True)]
    print(f"    hidden behind backward, 1 - wait / alone: {spread(hidden, '.0%')}")
    # MPI copies and adds inside the polls, so what is hidden is not thereby free.
    saved = [share - poll / whole for share, poll, whole in zip(hidden, polls, alone, strict=True)]
    print(f"    time saved by that, 1 - (wait + polls) / alone: {spread(saved, '.0%')}")


def compare(pair: StepServer, single: StepServer, ddp: dict[str, StepServer], rounds: int) -> None:
    check_losses(pair, list(ddp.values()))
    sides: dict[str, Callable[[], list[Figures]]] = {
        **{name: partial(peer.step, "parallel") for name, peer in ddp.items()},
        "retape": partial(pair.step, "parallel"),
        "side by side": partial(pair.step, "plain"),
        "one rank": partial(single.step, "plain"),
        "traced": partial(pair.step, "traced"),
        "buckets": partial(pair.step, "buckets"),
    }
    results = interleave(sides, rounds)
    report_speed(results, list(ddp))
    report_trace(results["traced"], results["buckets"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/vit_step")
    parser.add_argument("--preset", choices=PRESETS, default="vit-tiny")
    parser.add_argument("--batch", type=int, default=16, help="per rank")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()

    print(
        f"{args.preset}, {RANKS} ranks x 1 thread, batch {args.batch} per rank,"
        f" PyTorch {torch.__version__}"
    )
    on_ranks = partial(step_server, launcher=MPIRUN, ranks=RANKS)
    with ExitStack() as stack:
        workload = (args.preset, args.batch, 1, stack.enter_context(tempfile.TemporaryDirectory()))
        single = stack.enter_context(step_server(args.program, *workload))
        pair = stack.enter_context(on_ranks(args.program, *workload))
        ddp = {
            f"DDP with buckets of {size} MiB": stack.enter_context(
                on_ranks(*peer_command("ddp_step"), *workload, size)
            )
            for size in DDP_BUCKET_MIB
        }
        compare(pair, single, ddp, args.rounds)


if __name__ == "__main__":
    main()
