"""Times a ViT training step in retape and in PyTorch, in interleaved rounds."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from rounds import interleave, ratio
from step_server import StepServer, step_server
from torch_training import TorchTraining, require_same_loss

# Preset, batch size and steps per round.
WORKLOADS = [("vit-mnist", 128, 21), ("vit-tiny", 16, 1)]
MODES = ("plain", "checkpointed")


def torch_seconds_per_step(training: TorchTraining, mode: str, steps: int) -> float:
    return statistics.median(training.step(mode == "checkpointed")["seconds"] for _ in range(steps))


def compare(ours: StepServer, theirs: TorchTraining, steps: int, rounds: int) -> None:
    require_same_loss(ours.step("plain")[0], theirs.step())
    sides: dict[str, Callable[[str, int], float]] = {
        "retape": ours.seconds_per_step,
        "PyTorch": partial(torch_seconds_per_step, theirs),
    }
    times = interleave(
        {(side, mode): partial(sides[side], mode, steps) for side in sides for mode in MODES},
        rounds,
    )
    peak_bytes = {mode: ours.step(mode)[0]["peak_bytes"] for mode in MODES}

    for mode in MODES:
        own, peer = times["retape", mode], times["PyTorch", mode]
        print(
            f"  {mode}: retape {1000 * statistics.median(own):.1f} ms,"
            f" PyTorch {1000 * statistics.median(peer):.1f} ms, speed-up {ratio(peer, own)};"
            f" retape's peak activations {peak_bytes[mode] / 2**20:.1f} MiB"
        )
    print(
        "  retape checkpointed against plain:"
        f" time {ratio(times['retape', 'checkpointed'], times['retape', 'plain'])},"
        f" memory {peak_bytes['checkpointed'] / peak_bytes['plain']:.3f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/vit_step")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    for preset, batch, steps in WORKLOADS:
        print(f"{preset}, batch {batch}, {args.threads} threads, PyTorch {torch.__version__}")
        with (
            tempfile.TemporaryDirectory() as folder,
            step_server(args.program, preset, batch, args.threads, folder) as ours,
        ):
            compare(ours, TorchTraining(preset, batch, Path(folder)), steps, args.rounds)


if __name__ == "__main__":
    main()
