"""Measures train_lm under --max-memory and --shard, on GSM8K's text in rows of 1,024 tokens.

full   every weight of the model trains, within 1 GiB
lora   LoRA on a random Llama of a billion bf16 weights, within 768 MiB
state  the bytes that each of 4 ranks keeps for a parameter

The resident size is the whole process's peak, from loading to export. A spill file is read and
written past the page cache, so it has no cached pages.
"""

import argparse
import json
import mmap
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import transformers

from support.rounds import ratio, spread
from support.step_server import Figures
from support.trainer_runs import PEAK_RESIDENT

STEPS = 3  # the first is a warm-up
MIB = 2**20


def train(args: argparse.Namespace, *flags: object, launcher: str = "") -> tuple[Figures, str]:
    """Returns the run's figures, and what it printed."""
    with tempfile.TemporaryDirectory(dir=args.spill_dir) as folder:
        command = [*PEAK_RESIDENT, *launcher.split(), args.programs / "train_lm"]
        command += ["--train-data", args.text, "--no-shuffle", "--batch-size", 1, "--max-steps"]
        command += [STEPS, "--max-length", 1024, "--clip-grad-norm", 1, "--output", folder, *flags]
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise SystemExit(run.stderr)
        steps = list(map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines()))
    return {
        "seconds": statistics.mean(step["step_seconds"] for step in steps[1:]),
        "loss": steps[-1]["loss"],
        "resident_bytes": 1024 * float(run.stderr.split()[-1]),
    }, run.stdout


def compare(args: argparse.Namespace, limit: str, *flags: object) -> None:
    sides = {"unbounded": [], limit: ["--max-memory", limit, "--spill-dir", args.spill_dir]}
    turns: dict[str, list[Figures]] = {side: [] for side in sides}
    printed = ""
    for _ in range(args.rounds):
        for side, more in sides.items():
            figures, printed = train(args, *flags, *more)
            turns[side].append(figures)
    print(*re.findall(r"^memory .*?writes [^\n]*", printed, re.MULTILINE | re.DOTALL))
    seconds = {side: [turn["seconds"] for turn in turns[side]] for side in turns}
    for side, runs in turns.items():
        resident = max(run["resident_bytes"] for run in runs) / MIB
        print(
            f"  {side}: {spread(seconds[side], '.2f', ' s')}, {resident:.0f} MiB resident,", end=""
        )
        print(f" loss {runs[0]['loss']!r}")
    print("  the limit takes", ratio(seconds[limit], seconds["unbounded"]), flush=True)


def report_disk(folder: Path) -> None:
    """Times 1 GiB in pieces of 4 MiB, past the page cache."""
    piece = mmap.mmap(-1, 4 * MIB)  # aligned to a page
    piece.write(os.urandom(len(piece)))
    descriptor = os.open(folder, os.O_TMPFILE | os.O_RDWR | os.O_DIRECT)
    os.posix_fallocate(descriptor, 0, 1024 * MIB)
    for name, transfer in ("writes", os.pwritev), ("reads", os.preadv):
        start = time.perf_counter()
        for offset in range(0, 1024 * MIB, len(piece)):
            transfer(descriptor, [piece], offset)
        print(f"  the disk {name} {1024 / (time.perf_counter() - start):.0f} MiB/s")
    os.close(descriptor)


def measure_full(args: argparse.Namespace) -> None:
    report_disk(args.spill_dir)
    compare(args, "1GiB", "--model", args.model)


def measure_lora(args: argparse.Namespace) -> None:
    """The model has TinyLlama's layers, and the tokenizer of --model."""
    tokens = transformers.AutoTokenizer.from_pretrained(args.model)
    config = transformers.LlamaConfig.from_dict(
        {
            "vocab_size": len(tokens),
            "hidden_size": 2048,
            "intermediate_size": 5632,
            "num_hidden_layers": 21,
            "num_attention_heads": 32,
            "num_key_value_heads": 4,
            "tie_word_embeddings": True,
        }
    )
    with tempfile.TemporaryDirectory(dir=args.spill_dir) as folder:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        print(f"  {model.num_parameters():,} weights")
        model.save_pretrained(folder)
        del model
        for name in "tokenizer.json", "tokenizer_config.json":
            shutil.copy(args.model / name, folder)
        compare(args, "768MiB", "--model", folder, "--lora-rank", 8)


def measure_state(args: argparse.Namespace) -> None:
    launcher = "mpirun -n 4 --oversubscribe --bind-to none --stdin none --mca btl self,vader"
    launcher += " --allow-run-as-root" if os.geteuid() == 0 else ""
    flags = ["--model", args.model, "--max-length", 64, "--threads", 1, "--shard"]
    for level in "none", "optimizer", "gradients":
        figures, printed = train(args, *flags, level, launcher=launcher)
        (count,) = re.findall(r"parameters +(\d+) trainable", printed)
        sizes = re.findall(r"(?:parameters|gradients|optimizer) ([\d.]+) MiB", printed)
        each = sum(map(float, sizes)) * MIB / int(count)
        resident = figures["resident_bytes"] / MIB
        print(f"  {level}: {each:.2f} bytes a parameter, {resident:.0f} MiB resident", flush=True)


def main() -> None:
    parts = {"full": measure_full, "lora": measure_lora, "state": measure_state}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="SmolLM2-135M-Instruct's folder")
    parser.add_argument("--data", type=Path, required=True, help="GSM8K's train.jsonl")
    parser.add_argument("--programs", type=Path, default=Path("build/release/bin"))
    parser.add_argument("--spill-dir", type=Path, default=Path("/var/tmp"))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as text:
        for row in map(json.loads, args.data.read_text().splitlines()):
            text.write(f"{row['question']}\n{row['answer']}\n\n")
        text.flush()
        args.text = text.name
        for part in args.parts:
            print(part, flush=True)
            parts[part](args)


if __name__ == "__main__":
    main()
