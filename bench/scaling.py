"""Shows what ten times the batch, the depth or the length costs a BERT's training step."""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from functools import partial

from peers.torch_workloads import flops_of
from support.rounds import interleave, ratio
from support.step_server import step_server
from support.workloads import Workload

BASE = Workload("bert", batch=8, layers=2, length=128)
GROWN = {
    "base": BASE,
    "batch": BASE._replace(batch=10 * BASE.batch),
    "depth": BASE._replace(layers=10 * BASE.layers),
    "length": BASE._replace(length=10 * BASE.length),
}
MIB = 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/train_step")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = {
            name: stack.enter_context(step_server(args.program, *workload, "plain", folder))
            for name, workload in GROWN.items()
        }
        steps = interleave(
            {name: partial(server.step, "step") for name, server in servers.items()}, args.rounds
        )

    times = {name: [ranks[0]["seconds"] for ranks in steps[name]] for name in GROWN}
    peaks = {name: steps[name][-1][0]["peak_bytes"] for name in GROWN}
    for name, workload in GROWN.items():
        print(
            f"{name}: {flops_of(workload) / flops_of(BASE):.1f}x the arithmetic;"
            f" {1000 * statistics.median(times[name]):.0f} ms,"
            f" {ratio(times[name], times['base'], '.1f')};"
            f" activations {peaks[name] / MIB:.1f} MiB, {peaks[name] / peaks['base']:.1f}x;"
            f" resident {steps[name][-1][0]['resident_bytes'] / MIB:.0f} MiB"
        )


if __name__ == "__main__":
    main()
