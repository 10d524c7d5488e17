"""Runs a trainer, and checks what it leaves."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TWO_RANKS = [Path(__file__).parents[1] / "mpirun.sh", "--bind-to", "none", "-n", "2"]


class Runs:
    def __init__(self, program, work):
        self.program = program
        self.work = work
        self.data = Path(os.environ["RETAPE_TEST_DATA"])
        self.passed = True

    def check(self, condition, text):
        print("ok  " if condition else "MISS", text, flush=True)
        self.passed &= bool(condition)

    def train(self, name, *flags, launcher=()):
        """Returns the lines of metrics.jsonl."""
        output = self.work / name
        command = [*launcher, self.program, "--output", output, *flags]
        start = time.monotonic()
        subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)
        print(f"     {name}: {time.monotonic() - start:.0f} s", flush=True)
        return [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]

    def load_model(self, name, kind):
        model, report = kind.from_pretrained(self.work / name / "model", output_loading_info=True)
        misfits = {what: keys for what, keys in report.items() if keys}
        self.check(not misfits, f"{name}: transformers loads the export; misfits: {misfits}")
        return model


def check_with(function):
    """The arguments are the trainer and, to keep the runs, a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
        function(runs)
    sys.exit(0 if runs.passed else 1)
