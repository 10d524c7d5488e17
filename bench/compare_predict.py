"""Times train_bert --predict on Banking77's test set beside transformers, in interleaved rounds.

retape's time is that of its whole process, with loading. transformers' model is loaded beforehand.
"""

import argparse
import csv
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

from support.jobs import read_texts
from support.rounds import interleave, ratio, spread

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def run_trainer(command: list[object]) -> tuple[float, float]:
    """Returns the seconds, and the peak of the resident memory in MiB."""
    start = time.perf_counter()
    # GNU time starts the trainer, which would otherwise inherit this process's peak.
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *map(str, command)], check=True, capture_output=True
    )
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def peer(folder: Path, batch_size: int) -> Callable[[list[str]], float]:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def predict(texts: list[str]) -> float:
        start = time.perf_counter()
        with torch.inference_mode():
            for first in range(0, len(texts), batch_size):
                part = texts[first : first + batch_size]
                inputs = tokenizer(part, padding=True, truncation=True, return_tensors="pt")
                model(**inputs).logits.softmax(-1).max(-1)
        return time.perf_counter() - start

    return predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Banking77's folder")
    parser.add_argument("--program", default="build/release/bin/train_bert")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    table = args.data / "test.csv"
    texts = [text for text, _ in read_texts(table)]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        training = ["--train-data", table, "--label-column", "category", "--max-steps", 1]
        run_trainer([args.program, "--model", MODEL, *training, "--output", work])
        command = [args.program, "--model", work / "model", "--batch-size", args.batch_size]
        command += ["--output", work / "out", "--predict"]
        predict = peer(work / "model", args.batch_size)
        sides: dict[str, Callable[[], float]] = {
            "retape": lambda: run_trainer([*command, table])[0],
            "transformers, in the file's order": partial(predict, texts),
            "transformers, sorted by length": partial(predict, sorted(texts, key=len)),
        }
        seconds = interleave(sides, args.rounds)
        for name, times in seconds.items():
            print(f"{name}: {spread(times, '.2f', ' s')}, {ratio(times, seconds['retape'])}")
        for copies in 1, 10:
            with (work / "long.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([text] for text in ["text", *texts * copies])
            _, memory = run_trainer([*command, work / "long.csv"])
            size = (work / "long.csv").stat().st_size / 2**20
            print(f"{copies * len(texts)} rows in {size:.1f} MiB: {memory:.0f} MiB resident")


if __name__ == "__main__":
    main()
