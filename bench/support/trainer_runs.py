"""Runs one of the trainers for some steps, and reads their times from its metrics."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from support.step_server import Figures

# The first steps allocate the optimizer's state and fill the allocator's cache.
WARMUP_STEPS = 3
# The loader works so many batches ahead. Untimed steps at the end keep it busy in the timed ones.
PREFETCHED_BATCHES = 4
PEAK_RESIDENT = ["/usr/bin/time", "--format", "%M"]


def time_trainer(command: list[object], steps: int, seed: int = 0) -> Figures:
    """The mean of `step_seconds`, which includes any wait for data, and the peak resident size."""
    total = WARMUP_STEPS + steps + PREFETCHED_BATCHES
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--max-steps", total, "--seed", seed, "--output", folder]
        words = [str(word) for word in (*PEAK_RESIDENT, *command, *flags)]
        run = subprocess.run(words, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise SystemExit(f"{' '.join(words)}\n{run.stderr}")
        lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    seconds = [json.loads(line)["step_seconds"] for line in lines[WARMUP_STEPS:][:steps]]
    return {
        "seconds": statistics.mean(seconds),
        "resident_bytes": 1024 * float(run.stderr.split()[-1]),
    }
