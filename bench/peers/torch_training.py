"""PyTorch's training step, from the weights and the batch that vit_step wrote."""

import math
import time
from pathlib import Path

import torch
from torch.nn import functional

from peers.torch_vit import PRESETS, Vit
from support.step_server import Figures


def read_into(tensors: list[torch.Tensor], path: Path) -> None:
    """The file has the elements of one tensor after another, as float32."""
    numbers = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32)
    parts = numbers.split([tensor.numel() for tensor in tensors])
    with torch.no_grad():
        for tensor, values in zip(tensors, parts, strict=True):
            tensor.copy_(values.view_as(tensor))


class TorchTraining:
    def __init__(self, preset: str, batch: int, folder: Path, rank: int = 0) -> None:
        config = PRESETS[preset]
        self.model: torch.nn.Module = Vit(config)
        parameters = list(self.model.parameters())
        self.images = torch.empty(batch, config.channels, config.image_size, config.image_size)
        self.labels = torch.empty(batch, dtype=torch.long)
        read_into([*parameters, self.images, self.labels], folder / f"start{rank}.f32")
        self.optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)

    def step(self) -> Figures:
        start = time.perf_counter()
        loss = functional.cross_entropy(self.model(self.images), self.labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"seconds": time.perf_counter() - start, "loss": loss.item()}


def require_same_loss(ours: Figures, theirs: Figures, tolerance: float = 1e-5) -> None:
    if not math.isclose(ours["loss"], theirs["loss"], rel_tol=tolerance):
        raise SystemExit(f"the losses differ: retape {ours['loss']}, PyTorch {theirs['loss']}")
