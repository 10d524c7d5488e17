"""PyTorch's training step, from the weights and the batch that vit_step wrote."""

import math
import time
from pathlib import Path

import torch
from step_server import Figures
from torch.nn import functional
from torch_vit import PRESETS, Vit


class TorchTraining:
    def __init__(self, preset: str, batch: int, folder: Path, rank: int = 0) -> None:
        config = PRESETS[preset]
        self.model: torch.nn.Module = Vit(config)
        parameters = list(self.model.parameters())
        image_shape = (batch, config.channels, config.image_size, config.image_size)
        sizes = [parameter.numel() for parameter in parameters] + [math.prod(image_shape), batch]
        start = (folder / f"start{rank}.f32").read_bytes()
        numbers = torch.frombuffer(bytearray(start), dtype=torch.float32)
        *weights, images, labels = numbers.split(sizes)
        with torch.no_grad():
            for parameter, values in zip(parameters, weights, strict=True):
                parameter.copy_(values.view_as(parameter))
        self.images, self.labels = images.view(image_shape).clone(), labels.long()
        self.optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)

    def step(self, checkpointing: bool = False) -> Figures:
        start = time.perf_counter()
        loss = functional.cross_entropy(self.model(self.images, checkpointing), self.labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"seconds": time.perf_counter() - start, "loss": loss.item()}


def require_same_loss(ours: Figures, theirs: Figures) -> None:
    if not math.isclose(ours["loss"], theirs["loss"], rel_tol=1e-5):
        raise SystemExit(f"the losses differ: retape {ours['loss']}, PyTorch {theirs['loss']}")
