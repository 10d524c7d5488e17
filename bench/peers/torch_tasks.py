"""gpu/tasks.hpp's tasks in PyTorch: a model, and a random batch of the same shapes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from peers import torch_bert, torch_vit


@dataclass(frozen=True)
class Task:
    model: torch.nn.Module
    inputs: list[Tensor]
    labels: Tensor
    logits_shape: tuple[int, ...]


def classification(preset: str, batch: int) -> Task:
    config = torch_vit.PRESETS[preset]
    shape = (batch, config.channels, config.image_size, config.image_size)
    images = torch.randn(shape, dtype=torch.bfloat16)
    labels = torch.randint(config.classes, (batch,))
    return Task(torch_vit.Vit(config), [images], labels, (batch, config.classes))


class SpanModel(torch_bert.Bert):
    """No answer lies in the padding, so its logits are zeros. retape does not compute them."""

    def forward(self, ids: Tensor, segment_ids: Tensor, checkpointing: bool = False) -> Tensor:
        return super().forward(ids, segment_ids, checkpointing) * (ids != 0)[..., None]


def question_answering(preset: str, batch: int, dropout: float) -> Task:
    config = torch_bert.PRESETS[preset]
    shape = (batch, config.length)
    inputs = [torch.randint(1, config.vocabulary, shape), torch.randint(2, shape)]
    answers = torch.randint(config.length, (batch, 2))
    return Task(SpanModel(config, dropout), inputs, answers, (*shape, 2))


def make_task(preset: str, batch: int, dropout: float) -> Task:
    if preset in torch_bert.PRESETS:
        return question_answering(preset, batch, dropout)
    return classification(preset, batch)
