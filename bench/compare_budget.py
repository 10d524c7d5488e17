"""Times a training step under memory budgets: beside a plain step, checkpointing and PyTorch.

Each side is a process of its own, so that its resident memory is its own too.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from peers.torch_training import require_same_loss
from support.budget_curve import Curve, draw
from support.rounds import interleave, quotients, ratio
from support.step_server import Figures, StepServer, peer_command, step_server
from support.workloads import WORKLOADS

# The budgets of each model, in percent of its plain step's peak.
PERCENTS = {"vit-tiny": (65, 45, 25, 16), "bert-16": (65, 45, 25, 16), "vit-tiny-24": (14,)}
MODELS = {
    "vit-tiny": WORKLOADS["vit-tiny"],
    "bert-16": WORKLOADS["bert"]._replace(layers=16),
    "vit-tiny-24": WORKLOADS["vit-tiny"]._replace(layers=24),
}
TITLES = {"vit-tiny": "ViT-Tiny/16 under a budget", "bert-16": "12-layer BERT under a budget"}
MATCHED = "budget at checkpointing's peak"
PEER = "PyTorch, checkpointed"
MIB = 2**20


def measure(model: str, program: str, rounds: int) -> dict[str, list[Figures]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sides: dict[str, StepServer] = {}
        checks: dict[str, Figures] = {}
        planning: dict[str, float] = {}

        def start(side: str, mode: object) -> float:
            """The first three steps are traced, since they plan the most."""
            sides[side] = stack.enter_context(step_server(program, *MODELS[model], mode, folder))
            checks[side] = sides[side].step("check")[0]
            steps = [ranks[0] for ranks in sides[side].steps("traced", 3)]
            planning[side] = max(step["planning"] for step in steps)
            return max(step["peak_bytes"] for step in steps)

        plain_peak = start("plain", "plain")
        budgets = {f"budget {p}%": int(plain_peak * p / 100) for p in PERCENTS[model]}
        if model in TITLES:
            budgets[MATCHED] = int(start("checkpointed", "checkpointed"))
            command = (*peer_command("torch_train_step"), *MODELS[model], "checkpointed", folder)
            sides[PEER] = stack.enter_context(step_server(*command))
            require_same_loss(checks["plain"], sides[PEER].step("check")[0])
        for side, budget in budgets.items():
            if start(side, budget) > budget:
                raise SystemExit(f"{side} was passed")

        def step(side: str) -> Figures:
            return sides[side].step("step")[0] | {"planning": planning.get(side, 0)}

        return interleave({side: partial(step, side) for side in sides}, rounds)


def check_losses(steps: dict[str, list[Figures]]) -> None:
    for side, figures in steps.items():
        if side != PEER and figures[-1]["loss"] != steps["plain"][-1]["loss"]:
            raise SystemExit(f"{side} has left the plain run")


def report(steps: dict[str, list[Figures]]) -> None:
    times = {side: [step["seconds"] for step in figures] for side, figures in steps.items()}
    for side, figures in steps.items():
        last, median = figures[-1], statistics.median(times[side])
        line = f"  {side}: {1000 * median:.0f} ms, {ratio(times[side], times['plain'])} of plain"
        line += f"; resident {last['resident_bytes'] / MIB:.0f} MiB"
        if side != PEER:
            line += f"; peak {last['peak_bytes'] / MIB:.1f} MiB"
        if last["planning"] > 0:
            line += f"; planning at most {100 * last['planning'] / median:.2f}%"
        print(line)
    if MATCHED in steps:
        print(f"  {MATCHED}, against checkpointed: {ratio(times[MATCHED], times['checkpointed'])}")
        print(f"  {MATCHED}, speed-up over PyTorch: {ratio(times[PEER], times[MATCHED])}")


def curve_of(title: str, steps: dict[str, list[Figures]]) -> Curve:
    def point(side: str) -> tuple[float, float]:
        times = ([step["seconds"] for step in steps[name]] for name in (side, "plain"))
        share = steps[side][-1]["peak_bytes"] / steps["plain"][-1]["peak_bytes"]
        return share, statistics.median(quotients(*times))

    budgets = [point(side) for side in steps if side not in ("checkpointed", PEER)]
    return Curve(title, budgets, point("checkpointed"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/train_step")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chart", type=Path, help="where to draw time against memory, as an SVG")
    args = parser.parse_args()

    curves = []
    for model in PERCENTS:
        print(model, flush=True)
        steps = measure(model, args.program, args.rounds)
        check_losses(steps)
        report(steps)
        if model in TITLES:
            curves.append(curve_of(TITLES[model], steps))
    if args.chart:
        args.chart.write_text(draw(curves), encoding="utf-8")


if __name__ == "__main__":
    main()
