"""Times bf16 training steps on a GPU in retape, PyTorch eager and torch.compile.

All sides start from the same weights and batch, and must agree without dropout. They then run in
interleaved rounds, each of several queued steps between two synchronisations.
"""

import argparse
import gc
import math
import statistics
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from peers.torch_autocast import AutocastTraining
from peers.torch_training import require_same_loss
from support.rounds import interleave, quotients, spread
from support.step_server import Figures, StepServer, step_server


@dataclass(frozen=True)
class Workload:
    preset: str
    batch: int
    dropout: float
    steps: int  # per round

    def toy(self) -> "Workload":
        preset = "bert-toy" if self.preset.startswith("bert") else "vit-mnist"
        return replace(self, preset=preset, batch=4, steps=2)


WORKLOADS = {
    "vit": Workload("vit-base", 256, 0.0, 5),
    "bert": Workload("bert-base", 32, 0.0, 10),
    "bert-dropout": Workload("bert-base", 32, 0.1, 10),
}
# The least speed-up over each peer.
TARGETS = {"eager": 1.4, "compile": 1.1}
# The sides round to bf16 in different places. Any untrained model has about the same loss, so it is
# the logits that check the forward pass; the loss after one step checks gradients and AdamW.
LOGIT_TOLERANCE = 0.05
LOSS_TOLERANCES = (0.005, 0.03)


def make_peer(side: str, workload: Workload, device: str) -> AutocastTraining:
    compiled = side == "compile"
    return AutocastTraining(workload.preset, workload.batch, workload.dropout, device, compiled)


def queued(ours: StepServer, steps: int) -> Figures:
    return ours.steps("queued", steps)[0][0]


def require_agreement(ours: StepServer, peers: dict[str, AutocastTraining], folder: Path) -> None:
    own = [ranks[0] for ranks in ours.steps("check", len(LOSS_TOLERANCES))]
    print("  retape: losses", *(f"{step['loss']:.4f}" for step in own))
    for side, peer in peers.items():
        own_logits = peer.read_start(folder)
        theirs, logits = zip(*(peer.check() for _ in own), strict=True)
        error = ((own_logits - logits[0]).norm() / logits[0].norm()).item()
        losses = " ".join(f"{step['loss']:.4f}" for step in theirs)
        print(f"  {side}: losses {losses}; retape's logits differ by {error:.2%}")
        if not error <= LOGIT_TOLERANCE:
            raise SystemExit(f"the logits differ by more than {LOGIT_TOLERANCE:.0%}")
        for our_step, their_step, tolerance in zip(own, theirs, LOSS_TOLERANCES, strict=True):
            require_same_loss(our_step, their_step, tolerance)


def report(name: str, results: dict[str, list[Figures]]) -> None:
    seconds = {side: [each["seconds"] for each in rounds] for side, rounds in results.items()}
    for side, rounds in results.items():
        if not math.isfinite(rounds[-1]["loss"]):
            raise SystemExit(f"{side} diverged, so its times mean nothing")
        time = spread([1000 * each for each in seconds[side]], ".1f", " ms")
        peak = max(each["peak_bytes"] for each in rounds) / 2**30
        bound = "at most " if side == "retape" else ""
        print(f"  {side}: {time}, peak memory {bound}{peak:.2f} GiB")
    for side, target in TARGETS.items():
        if side not in seconds:
            continue
        speedups = quotients(seconds[side], seconds["retape"])
        verdict = "met" if statistics.median(speedups) >= target else "MISSED"
        print(f"{name} against {side}: {spread(speedups, '.2f', 'x')}, target {target}x, {verdict}")


def compare(name: str, workload: Workload, args: argparse.Namespace) -> None:
    print(f"{name}: {workload.preset}, batch {workload.batch}, dropout {workload.dropout}")
    arguments = (workload.preset, workload.batch, workload.dropout)
    with (
        tempfile.TemporaryDirectory() as folder,
        step_server(args.program, "steps", *arguments, folder) as ours,
    ):
        peers = {side: make_peer(side, workload, args.device) for side in args.peers}
        require_agreement(ours, peers, Path(folder))
        ours.ask("attention")  # forgets the paths of the steps without dropout
        sides = {"retape": partial(queued, ours, workload.steps)}
        sides |= {side: partial(peer.queued, workload.steps) for side, peer in peers.items()}
        # Without pauses, the GPU's clocks stay as they are in a long run.
        results = interleave(sides, args.rounds, settle_seconds=0)
        print(f"  retape's attention: {ours.ask('attention')[0]}")
    report(name, results)


def free_peers() -> None:
    """retape's next process needs the memory that PyTorch has cached."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/cuda/bin/gpu_bench")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--warm", action="store_true", help="only fill torch.compile's disk cache")
    parser.add_argument("--toy", action="store_true", help="tiny models, to test this script")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="PyTorch's")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if args.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(f"PyTorch {torch.__version__} sees no GPU")
    torch.backends.cudnn.benchmark = True
    device_name = torch.cuda.get_device_name() if args.device == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {device_name}")

    failed = []
    for name in args.workloads:
        workload = WORKLOADS[name].toy() if args.toy else WORKLOADS[name]
        try:
            if args.warm:
                make_peer("compile", workload, args.device).queued(1)
            else:
                compare(name, workload, args)
        except SystemExit as error:  # the other workloads may still run
            print(f"{name} FAILED: {error}")
            failed.append(name)
        free_peers()
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
