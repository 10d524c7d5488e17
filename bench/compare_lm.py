"""Times train_lm beside PyTorch with PEFT, in interleaved rounds.

lora        tokens per second and peak resident memory, for LoRA on GSM8K's answers
budget      one row of 4,096 tokens, with and without a memory budget
generation  the time for each new token, without the prompt's
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import transformers

from support.lm_job import BATCH, COLUMNS, LR, RANK, read_rows
from support.rounds import interleave, ratio, spread
from support.step_server import Figures, StepServer, peer_command, step_server
from support.trainer_runs import PEAK_RESIDENT

STEPS = 4
NEW_TOKENS = 64
PEER_MODES = {
    "padded": [],
    "padded, chunked loss": ["--chunked"],
    "grouped by length": ["--grouped"],
}


def run_trainer(args: argparse.Namespace, *flags: object) -> tuple[list[Figures], Figures]:
    """Returns the lines of metrics.jsonl, and the figures of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*PEAK_RESIDENT, args.programs / "train_lm", "--model", args.model]
        command += ["--threads", args.threads, "--output", folder, *flags]
        start = time.perf_counter()
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if run.returncode != 0:
            raise SystemExit(run.stderr)
        lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    resident = 1024 * float(run.stderr.split()[-1])
    return list(map(json.loads, lines)), {"seconds": seconds, "resident_bytes": resident}


def start_peer(stack: ExitStack, args: argparse.Namespace, data: Path, *flags: str) -> StepServer:
    command = [*peer_command("torch_lm"), args.model, data, args.threads, *flags]
    return stack.enter_context(step_server(*command))


def compare_lora(args: argparse.Namespace, precision: str) -> None:
    rows = read_rows(args.model, args.data)[BATCH : (STEPS + 1) * BATCH]
    tokens = sum(len(ids) for ids, _ in rows)

    def ours() -> Figures:
        flags = ["--train-data", args.data, *COLUMNS, "--no-shuffle", "--batch-size", BATCH]
        flags += ["--lora-rank", RANK, "--lr", LR, "--max-steps", STEPS + 1]
        steps, whole = run_trainer(args, *flags, "--precision", precision)
        return whole | {"seconds": sum(s["step_seconds"] for s in steps[1:]), "tokens": tokens}

    def theirs(server: StepServer) -> Figures:
        return server.steps("train", STEPS)[0][0]

    with ExitStack() as stack:
        sides: dict[str, Callable[[], Figures]] = {"retape": ours}
        for mode in args.modes:
            flags = PEER_MODES[mode] + (["--bf16"] if precision == "bf16" else [])
            sides[f"PEFT, {mode}"] = partial(theirs, start_peer(stack, args, args.data, *flags))
        turns = interleave(sides, args.rounds)
    speeds = {side: [t["tokens"] / t["seconds"] for t in turns[side]] for side in turns}
    resident = {side: max(t["resident_bytes"] for t in turns[side]) for side in turns}
    for side in turns:
        line = f"  {side}: {spread(speeds[side], '.0f', ' tokens/s')}"
        line += f", {resident[side] / 2**20:.0f} MiB"
        if side != "retape":
            line += f"; retape has {ratio(speeds['retape'], speeds[side])} the speed"
            line += f" in {resident['retape'] / resident[side]:.0%} of the memory"
        print(line, flush=True)


def compare_budget(args: argparse.Namespace, precision: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "problems.txt"
        rows = map(json.loads, args.data.read_text().splitlines())
        text.write_text("".join(f"{row['question']}\n{row['answer']}\n\n" for row in rows))

        def second_step(*more: str) -> Figures:
            flags = ["--train-data", text, "--no-shuffle", "--max-length", 4096, "--batch-size", 1]
            flags += ["--lora-rank", RANK, "--max-steps", 2, "--precision", precision, *more]
            steps, whole = run_trainer(args, *flags)
            return steps[1] | whole

        sides = {
            "unbounded": partial(second_step),
            "512 MiB": partial(second_step, "--memory-budget=512MiB"),
        }
        turns: dict[str, list[Figures]] = {side: [] for side in sides}
        for _ in range(args.rounds):  # each run's first step is its warm-up
            for side, measure in sides.items():
                turns[side].append(measure())
    seconds = {side: [turn["step_seconds"] for turn in turns[side]] for side in turns}
    for side, (first, *_) in turns.items():
        print(
            f"  {side}: {spread(seconds[side], '.1f', ' s')}, loss {first['loss']:.7f},"
            f" {first['peak_activation_bytes'] / 2**20:.0f} MiB of activations,"
            f" {first['resident_bytes'] / 2**20:.0f} MiB resident"
        )
    print("  the budget takes", ratio(seconds["512 MiB"], seconds["unbounded"]), flush=True)


def compare_generation(args: argparse.Namespace, precision: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    questions = [json.loads(line)["question"] for line in args.data.read_text().splitlines()]
    for batch in 1, BATCH:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            prompts = Path(folder) / "prompts.jsonl"
            with prompts.open("w") as lines:
                for question in questions[:batch]:
                    chat = [{"role": "user", "content": f"{question} Explain each step in detail."}]
                    text = tokenizer.apply_chat_template(
                        chat, tokenize=False, add_generation_prompt=True
                    )
                    print(json.dumps({"prompt": text}), file=lines)

            def ours(prompts: Path = prompts) -> float:
                flags = ["--predict", prompts, "--precision", precision, "--max-new-tokens"]
                whole, first = (run_trainer(args, *flags, n)[1] for n in (NEW_TOKENS + 1, 1))
                return (whole["seconds"] - first["seconds"]) / NEW_TOKENS

            def theirs(server: StepServer) -> float:
                whole, first = (server.steps("generate", n)[0][0] for n in (NEW_TOKENS + 1, 1))
                if whole["tokens"] <= NEW_TOKENS:
                    raise SystemExit("the model ends its answers too early to be timed")
                return (whole["seconds"] - first["seconds"]) / NEW_TOKENS

            flags = ["--generate", *(["--bf16"] if precision == "bf16" else [])]
            peer = partial(theirs, start_peer(stack, args, prompts, *flags))
            sides: dict[str, Callable[[], float]] = {"retape": ours, "transformers": peer}
            turns = interleave(sides, args.rounds)
        times = ", ".join(
            f"{side} {1000 * statistics.median(turns[side]):.1f} ms" for side in turns
        )
        print(f"  batch of {batch}: {times};", ratio(turns["transformers"], turns["retape"]))


def main() -> None:
    parts = {"lora": compare_lora, "budget": compare_budget, "generation": compare_generation}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="SmolLM2-135M-Instruct's folder")
    parser.add_argument("--data", type=Path, required=True, help="GSM8K's train.jsonl")
    parser.add_argument("--programs", type=Path, default=Path("build/release/bin"))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--modes", nargs="+", choices=PEER_MODES, default=list(PEER_MODES))
    parser.add_argument("--precisions", nargs="+", choices=("fp32", "bf16"), default=["fp32"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    for part in args.parts:
        for precision in args.precisions:
            print(f"{part} in {precision}, on {args.threads} threads", flush=True)
            parts[part](args, precision)


if __name__ == "__main__":
    main()
