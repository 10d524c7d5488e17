"""Times several builds of train_step against the first, in interleaved rounds.

The builds may differ in their revision, or in whether they link retape::compiled.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack

from support.step_server import step_server
from support.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()

    for name in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            servers = [
                stack.enter_context(step_server(program, *WORKLOADS[name], "plain", folder))
                for program in arguments.programs
            ]
            losses = [server.step("step")[0]["loss"] for server in servers]
            count = max(1, round(0.2 / servers[0].seconds_per_step("step")))
            rounds = [
                [server.seconds_per_step("step", count) for server in servers]
                for _ in range(arguments.rounds)
            ]
        for k, program in enumerate(arguments.programs):
            ratios = [times[k] / times[0] for times in rounds]
            print(
                f"{name}, {program}: {1000 * statistics.median(t[k] for t in rounds):.1f} ms,"
                f" {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f}),"
                f" first loss {losses[k]}"
            )


if __name__ == "__main__":
    main()
