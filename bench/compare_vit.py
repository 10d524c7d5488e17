"""Times a ViT training step in retape and in PyTorch, in interleaved rounds."""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from torch.nn import functional
from torch_vit import PRESETS, Vit

# Preset, batch size and steps per round.
WORKLOADS = [("vit-mnist", 128, 21), ("vit-tiny", 16, 1)]
# Long enough for the other side's OpenMP threads to stop spinning.
SETTLE_SECONDS = 0.3


class RetapeSide:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.requests, self.replies = process.stdin, process.stdout
        self.first_loss = float(self.replies.readline())
        self.peak_bytes: dict[bool, int] = {}

    def seconds_per_step(self, checkpointing: bool, steps: int) -> float:
        print(int(checkpointing), steps, file=self.requests, flush=True)
        seconds, peak = self.replies.readline().split()
        self.peak_bytes[checkpointing] = int(peak)
        return float(seconds)


class TorchSide:
    """Starts from the weights and the batch that retape wrote."""

    def __init__(self, preset: str, batch: int, start: Path) -> None:
        config = PRESETS[preset]
        self.model = Vit(config)
        parameters = list(self.model.parameters())
        image_shape = (batch, config.channels, config.image_size, config.image_size)
        sizes = [parameter.numel() for parameter in parameters] + [math.prod(image_shape), batch]
        numbers = torch.frombuffer(bytearray(start.read_bytes()), dtype=torch.float32)
        *weights, images, labels = numbers.split(sizes)
        with torch.no_grad():
            for parameter, values in zip(parameters, weights, strict=True):
                parameter.copy_(values.view_as(parameter))
        self.images, self.labels = images.view(image_shape).clone(), labels.long()
        self.optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
        self.first_loss = self.loss(checkpointing=False).item()

    def loss(self, checkpointing: bool) -> torch.Tensor:
        return functional.cross_entropy(self.model(self.images, checkpointing), self.labels)

    def seconds_per_step(self, checkpointing: bool, steps: int) -> float:
        seconds = []
        for _ in range(steps):
            start = time.perf_counter()
            self.loss(checkpointing).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)


def ratio(numerators: list[float], denominators: list[float]) -> str:
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    low, median, high = statistics.quantiles(ratios, n=4)
    return f"{median:.2f}x (quartiles {low:.2f} to {high:.2f})"


def compare(ours: RetapeSide, theirs: TorchSide, steps: int, rounds: int) -> None:
    if not math.isclose(ours.first_loss, theirs.first_loss, rel_tol=1e-5):
        raise SystemExit(f"the losses differ: {ours.first_loss} and {theirs.first_loss}")
    sides: tuple[RetapeSide | TorchSide, ...] = (ours, theirs)
    times: dict[tuple[RetapeSide | TorchSide, bool], list[float]] = {
        (side, checkpointing): [] for side in sides for checkpointing in (False, True)
    }
    for side, checkpointing in times:
        side.seconds_per_step(checkpointing, steps)  # warm-up
    for _ in range(rounds):
        for (side, checkpointing), seconds in times.items():
            time.sleep(SETTLE_SECONDS)
            seconds.append(side.seconds_per_step(checkpointing, steps))

    for checkpointing, label in ((False, "plain"), (True, "checkpointed")):
        own, peer = times[ours, checkpointing], times[theirs, checkpointing]
        print(
            f"  {label}: retape {1000 * statistics.median(own):.1f} ms,"
            f" PyTorch {1000 * statistics.median(peer):.1f} ms, speed-up {ratio(peer, own)};"
            f" retape's peak activations {ours.peak_bytes[checkpointing] / 2**20:.1f} MiB"
        )
    print(
        f"  retape checkpointed against plain: time {ratio(times[ours, True], times[ours, False])},"
        f" memory {ours.peak_bytes[True] / ours.peak_bytes[False]:.3f}x"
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
        with tempfile.TemporaryDirectory() as folder:
            start = Path(folder) / "start.f32"
            command = [args.program, preset, str(batch), str(args.threads), str(start)]
            pipe = subprocess.PIPE
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
                ours = RetapeSide(process)
                compare(ours, TorchSide(preset, batch, start), steps, args.rounds)


if __name__ == "__main__":
    main()
