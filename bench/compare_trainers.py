"""Times train_bert and train_vit on real data beside transformers, in interleaved rounds.

A side's figure in a round is its mean time for a step, with data loading and clipping.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import transformers

from support.jobs import BATCH, NAMES, Job, make_job, read_texts
from support.rounds import interleave, ratio, spread
from support.step_server import Figures, StepServer, peer_command, step_server
from support.trainer_runs import time_trainer

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
# Texts of varying length need more steps for a steady mean.
STEPS = {"banking77": 20, "bert-full-rows": 5, "vit": 4}


def flops_per_step(job: Job) -> float:
    """Counts the products that retape runs: no padding, and one query in the last block."""
    config = json.loads((job.model / "config.json").read_text())
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    if job.max_length > 0:
        tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)
        texts = [text for text, _ in read_texts(job.data)]
        rows = tokenizer(texts, truncation=True, max_length=job.max_length)["input_ids"]
        lengths = [len(row) for row in rows]
    else:
        lengths = [1 + (config["image_size"] // config["patch_size"]) ** 2]

    def block(queries: int, keys: int) -> int:
        by_query = 2 * width + 2 * config["intermediate_size"] + 2 * keys
        return int(width * (queries * by_query + keys * 2 * width))

    return 6 * BATCH * statistics.mean((layers - 1) * block(n, n) + block(1, n) for n in lengths)


def peer_turn(server: StepServer, steps: int) -> Figures:
    figures = [ranks[0] for ranks in server.steps("step", steps)]
    return figures[-1] | {"seconds": statistics.mean(step["seconds"] for step in figures)}


def trainer_turns(command: list[object], steps: int) -> Callable[[], Figures]:
    seeds = itertools.count()
    return lambda: time_trainer(command, steps, next(seeds))


def peer_modes(name: str, args: argparse.Namespace) -> dict[str, list[str]]:
    modes: dict[str, list[str]] = {"eager": []}
    if args.compile:
        modes["compiled"] = ["--compile"]
    if name == "banking77":
        modes["eager, grouped by length"] = ["--grouped"]
    return {
        f"PyTorch {precision} {mode}": [*flags, *(["--bf16"] if precision == "bf16" else [])]
        for precision in args.precisions
        for mode, flags in modes.items()
    }


def compare(name: str, job: Job, args: argparse.Namespace, folder: str) -> None:
    steps = STEPS[name]
    with ExitStack() as stack:
        peak = stack.enter_context(
            step_server(args.programs / "train_step", "vit-mnist", 1, 1, 28, "plain", folder)
        )
        sides: dict[str, Callable[[], Figures]] = {"peak": lambda: peak.step("peak")[0]}
        for precision in args.precisions:
            flags = [*job.flags(), "--precision", precision, "--threads", args.threads]
            sides[f"retape {precision}"] = trainer_turns(
                [args.programs / job.trainer, *flags], steps
            )
            if args.before:
                earlier = [args.before / job.trainer, *flags]
                sides[f"earlier build {precision}"] = trainer_turns(earlier, steps)
        for side, peer_flags in peer_modes(name, args).items():
            command = [*peer_command("torch_job"), job.model, job.data, job.max_length]
            command += [args.threads, *peer_flags]
            sides[side] = partial(peer_turn, stack.enter_context(step_server(*command)), steps)
        turns = interleave(sides, args.rounds)

    peaks = [turn["flops"] for turn in turns.pop("peak")]
    times = {side: [turn["seconds"] for turn in figures] for side, figures in turns.items()}
    for side, seconds in times.items():
        resident = max(turn["resident_bytes"] for turn in turns[side]) / 2**20
        line = f"  {side}: {spread([1000 * s for s in seconds], '.0f', ' ms')}, {resident:.0f} MiB"
        ours = "retape bf16" if "bf16" in side else "retape fp32"
        print(line if side == ours else f"{line}; retape's speed-up {ratio(seconds, times[ours])}")
    if "retape fp32" in times:
        flops = flops_per_step(job)
        shares = [flops / s / peak for s, peak in zip(times["retape fp32"], peaks, strict=True)]
        print(f"  fp32 of the FMA peak, {statistics.median(peaks) / 1e9:.0f} GFLOP/s:", end=" ")
        print(spread(shares, ".0%"))
        if "retape bf16" in times:
            print("  bf16 over our own fp32:", ratio(times["retape fp32"], times["retape bf16"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minilm", type=Path, required=True, help="all-MiniLM-L6-v2's folder")
    parser.add_argument("--banking77", type=Path, required=True, help="its train.csv")
    parser.add_argument("--images", type=Path, default=FASHION_MNIST)
    parser.add_argument("--programs", type=Path, default=Path("build/release/bin"))
    parser.add_argument("--before", type=Path, help="the programs of another build, to time too")
    parser.add_argument("--jobs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--precisions", nargs="+", choices=("fp32", "bf16"), default=["fp32"])
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)  # for the FMA peak too

    for name in args.jobs:
        print(f"{name}, on {args.threads} threads", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            job = make_job(name, args.minilm, args.banking77, args.images, Path(folder))
            compare(name, job, args, folder)


if __name__ == "__main__":
    main()
