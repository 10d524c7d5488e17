"""Talks to a program that times training steps on request, such as train_step or ddp_step.py.

Its rank 0 prints "ready". Every rank then reads lines "MODE STEPS", and rank 0 answers each with a
line of JSON: a list by step of lists by rank of named figures. Ranks start each step together.
Between requests they sleep in a read, where a wait in a collective would spin on a core.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

Figures = dict[str, float]


def slowest(ranks: list[Figures]) -> float:
    return max(rank["seconds"] for rank in ranks)


def peer_command(module: str) -> list[str]:
    """The command that runs peers/MODULE.py, from any working directory."""
    bench = Path(__file__).resolve().parents[1]
    paths = os.pathsep.join(filter(None, [str(bench), os.environ.get("PYTHONPATH")]))
    return ["env", f"PYTHONPATH={paths}", sys.executable, "-m", f"peers.{module}"]


class StepServer:
    def __init__(self, name: str, requests: Sequence[IO[str]], replies: IO[str]) -> None:
        self.name, self.requests, self.replies = name, requests, replies
        if self.replies.readline() != "ready\n":
            raise SystemExit(f"did not start: {name}")

    def ask(self, mode: str, count: int = 0) -> list[Any]:
        for pipe in self.requests:
            print(mode, count, file=pipe, flush=True)
        reply = self.replies.readline()
        if not reply.startswith("["):
            raise SystemExit(f"no answer from: {self.name}")
        return json.loads(reply)

    def steps(self, mode: str, count: int) -> list[list[Figures]]:
        return self.ask(mode, count)

    def step(self, mode: str) -> list[Figures]:
        return self.steps(mode, 1)[0]

    def seconds_per_step(self, mode: str, count: int = 1) -> float:
        return statistics.median(slowest(ranks) for ranks in self.steps(mode, count))


@contextmanager
def step_server(
    *command: object, launcher: Sequence[str] = (), ranks: int = 1
) -> Iterator[StepServer]:
    """mpirun forwards its input reliably to one rank only, so each rank reads a named pipe."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as pipes:
        requests = []
        for rank in range(ranks):
            os.mkfifo(f"{folder}/{rank}")
            # With O_RDWR, the open does not wait for a reader.
            requests.append(pipes.enter_context(open(os.open(f"{folder}/{rank}", os.O_RDWR), "w")))
        redirect = ["sh", "-c", 'exec "$@" <"$0/${OMPI_COMM_WORLD_RANK:-0}"', folder]
        with (
            subprocess.Popen(
                [*launcher, *redirect, *words], stdout=subprocess.PIPE, text=True
            ) as process,
            pipes,  # closed first, which ends the ranks
        ):
            assert process.stdout
            yield StepServer(" ".join(words), requests, process.stdout)
