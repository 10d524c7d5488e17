"""Talks to a program that times training steps on request: vit_step, or ddp_step.py.

Its rank 0 prints "ready". Every rank then reads lines "MODE STEPS", and rank 0 answers each with a
line of JSON: a list by step of lists by rank of named figures. Ranks start each step together.
Between requests they sleep in a read, where a wait in a collective would spin on a core.
"""

import json
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

Figures = dict[str, float]


def slowest(ranks: list[Figures]) -> float:
    return max(rank["seconds"] for rank in ranks)


class StepServer:
    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.name, self.requests, self.replies = name, process.stdin, process.stdout
        if self.replies.readline() != "ready\n":
            raise SystemExit(f"did not start: {name}")

    def steps(self, mode: str, count: int) -> list[list[Figures]]:
        print(mode, count, file=self.requests, flush=True)
        reply = self.replies.readline()
        if not reply.startswith("["):
            raise SystemExit(f"no answer from: {self.name}")
        return json.loads(reply)

    def step(self, mode: str) -> list[Figures]:
        return self.steps(mode, 1)[0]

    def seconds_per_step(self, mode: str, count: int = 1) -> float:
        return statistics.median(slowest(ranks) for ranks in self.steps(mode, count))


@contextmanager
def step_server(*command: object) -> Iterator[StepServer]:
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
        yield StepServer(" ".join(words), process)
