"""Times train_vit on two cores while another process keeps one of them busy.

Two threads should then be no slower than one.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from support.rounds import interleave, ratio, spread
from support.trainer_runs import time_trainer

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def step_seconds(command: list[object], busy_cores: set[int]) -> float:
    if not busy_cores:
        return time_trainer(command, 100)["seconds"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            os.sched_setaffinity(neighbour.pid, busy_cores)
            return time_trainer(command, 100)["seconds"]
        finally:
            neighbour.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/train_vit")
    parser.add_argument("--images", type=Path, default=FASHION_MNIST)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    command = [args.program, "--model", "vit-mnist", "--train-data", args.images]
    command += ["--batch-size", 128, "--threads"]
    neighbours = {"no": set(), "a free": set(cores), "a pinned": set(cores[:1])}
    sides = {
        (neighbour, threads): partial(step_seconds, [*command, threads], busy_cores)
        for neighbour, busy_cores in neighbours.items()
        for threads in (1, 2)
    }
    times = interleave(sides, args.rounds, settle_seconds=0)
    for neighbour in neighbours:
        one, two = times[neighbour, 1], times[neighbour, 2]
        print(f"{neighbour} neighbour: one thread {spread([1000 * s for s in one], '.1f', ' ms')};")
        print(f"  two threads take {ratio(two, one)} of that,", end=" ")
        print(f"and {ratio(two, times['no', 1])} of one thread with no neighbour")


if __name__ == "__main__":
    main()
