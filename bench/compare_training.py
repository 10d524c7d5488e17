"""Times a training step in retape, eager PyTorch and torch.compile, in interleaved rounds.

Each side is a process of its own, with as many threads as OMP_NUM_THREADS says, or one per core.
"""

import argparse
import math
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial

from peers.torch_training import require_same_loss
from peers.torch_workloads import flops_of
from support.rounds import interleave, ratio, spread
from support.step_server import Figures, StepServer, peer_command, step_server
from support.workloads import WORKLOADS, Workload

PEERS = {"eager": [], "compiled": ["--compile"]}
ONLY_MASKED = ", masked positions only"
MODES = ("plain", "checkpointed")
MIB = 2**20
# A side's turn has enough steps for about this much work.
FLOPS_PER_TURN = 4e10


def commands(program: str, workload: Workload, peers: list[str]) -> dict[str, list[str]]:
    """retape comes first, since it writes the weights."""
    peer = peer_command("torch_train_step")
    sides = {name: [*peer, *PEERS[name]] for name in peers}
    if workload.model == "masked-lm":
        sides |= {name + ONLY_MASKED: [*sides[name], "--only-masked"] for name in peers}
    return {"retape": [program], **sides}


def median_step(server: StepServer, steps: int) -> Figures:
    figures = [ranks[0] for ranks in server.steps("step", steps)]
    return figures[-1] | {"seconds": statistics.median(step["seconds"] for step in figures)}


def report_sides(turns: dict[str, list[Figures]], first_step: dict[str, float]) -> None:
    for side, seconds in first_step.items():
        times = [1000 * turn["seconds"] for turn in turns[side]]
        print(
            f"  {side}: {spread(times, '.1f', ' ms')};"
            f" resident {turns[side][-1]['resident_bytes'] / MIB:.0f} MiB;"
            f" first step done after {seconds:.1f} s"
        )


def report_ratios(turns: dict[str, list[Figures]], peers: list[str]) -> None:
    times = {side: [turn["seconds"] for turn in turns[side]] for side in ("retape", *peers)}
    resident = {side: turns[side][-1]["resident_bytes"] for side in times}
    fastest = min(peers, key=lambda side: statistics.median(times[side]))
    leanest = min(peers, key=resident.__getitem__)
    print(
        f"  speed-up over {fastest}: {ratio(times[fastest], times['retape'])};"
        f" resident memory against {leanest}: {resident['retape'] / resident[leanest]:.0%}"
    )


def report_retape(turns: dict[str, list[Figures]], flops: float, traced: Figures) -> None:
    own, peaks = turns["retape"], [turn["flops"] for turn in turns["peak"]]
    shares = [flops / turn["seconds"] / peak for turn, peak in zip(own, peaks, strict=True)]
    print(
        f"  of the FMA peak, {statistics.median(peaks) / 1e9:.0f} GFLOP/s:", spread(shares, ".0%")
    )
    print(
        f"  activations: {own[-1]['peak_bytes'] / MIB:.1f} MiB; in the last step,"
        f" {own[-1]['system_allocations']:.0f} system allocations"
        f" and {own[-1]['page_faults']:.0f} page faults"
    )
    ops = sorted(((traced[key], key[3:]) for key in traced if key.startswith("op ")), reverse=True)
    print("  profile:", ", ".join(f"{op} {part / traced['seconds']:.0%}" for part, op in ops[:7]))


def compare(sides: dict[str, list[str]], workload: Workload, mode: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers: dict[str, StepServer] = {}
        checks: dict[str, Figures] = {}
        first_step: dict[str, float] = {}
        for side, command in sides.items():
            launch = time.perf_counter()
            servers[side] = stack.enter_context(step_server(*command, *workload, mode, folder))
            servers[side].step("step")
            first_step[side] = time.perf_counter() - launch
            checks[side] = servers[side].step("check")[0]
            require_same_loss(checks["retape"], checks[side])
            norms = (checks["retape"]["grad_norm"], checks[side]["grad_norm"])
            if not math.isclose(*norms, rel_tol=1e-4):
                raise SystemExit(f"the gradients' norms of retape and {side} differ: {norms}")

        flops = flops_of(workload)
        steps = max(1, round(FLOPS_PER_TURN / flops))
        turns = interleave(
            {"peak": lambda: servers["retape"].step("peak")[0]}
            | {side: partial(median_step, server, steps) for side, server in servers.items()},
            rounds,
        )
        traced = servers["retape"].step("traced")[0]

    report_sides(turns, first_step)
    for only_masked in (False, True):
        if peers := [side for side in list(sides)[1:] if side.endswith(ONLY_MASKED) == only_masked]:
            report_ratios(turns, peers)
    report_retape(turns, flops, traced)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/train_step")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()

    for name in args.workloads:
        for mode in args.modes:
            print(f"{name}, {mode}", flush=True)
            workload = WORKLOADS[name]
            compare(commands(args.program, workload, args.peers), workload, mode, args.rounds)


if __name__ == "__main__":
    main()
