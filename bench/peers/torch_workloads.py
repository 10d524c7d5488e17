"""The twins of workloads.hpp's models and batches, from the numbers that train_step wrote."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from peers import torch_bert, torch_vit
from peers.torch_training import read_into
from support.workloads import Workload


@dataclass
class Twin:
    model: nn.Module
    loss: Callable[[], Tensor]


def vit_config(workload: Workload) -> torch_vit.VitConfig:
    preset = torch_vit.PRESETS[workload.model]
    return replace(preset, layers=workload.layers, image_size=workload.length)


def bert_config(workload: Workload) -> torch_bert.BertConfig:
    preset = torch_bert.PRESETS["bert-small"]
    return replace(preset, layers=workload.layers, positions=max(preset.positions, workload.length))


def masked_count(workload: Workload) -> int:
    return workload.batch * workload.length * 15 // 100


def vit(workload: Workload, checkpointing: bool, start: Path) -> Twin:
    config = vit_config(workload)
    model = torch_vit.Vit(config)
    images = torch.empty(workload.batch, config.channels, workload.length, workload.length)
    labels = torch.empty(workload.batch, dtype=torch.long)
    read_into([*model.parameters(), images, labels], start)
    return Twin(model, lambda: functional.cross_entropy(model(images, checkpointing), labels))


def bert(workload: Workload, checkpointing: bool, start: Path) -> Twin:
    model = torch_bert.Bert(bert_config(workload), dropout=0.1)
    ids = torch.empty(workload.batch, workload.length, dtype=torch.long)
    labels = torch.empty(ids.numel(), dtype=torch.long)
    read_into([*model.parameters(), ids, labels], start)
    segments = torch.zeros_like(ids)

    def loss() -> Tensor:
        return functional.cross_entropy(model(ids, segments, checkpointing).flatten(0, 1), labels)

    return Twin(model, loss)


def masked_lm(workload: Workload, checkpointing: bool, start: Path, only_masked: bool) -> Twin:
    """Unless `only_masked`, every position is decoded, as in transformers."""
    config = bert_config(workload)
    encoder, head = torch_bert.BertEncoder(config, dropout=0.1), torch_bert.MaskedLmHead(config)
    model = nn.ModuleList([encoder, head])
    ids = torch.empty(workload.batch, workload.length, dtype=torch.long)
    positions, labels = (torch.empty(masked_count(workload), dtype=torch.long) for _ in range(2))
    read_into([*model.parameters(), ids, positions, labels], start)
    segments = torch.zeros_like(ids)
    if not only_masked:
        labels = torch.full([ids.numel()], -100).index_put([positions], labels)

    def loss() -> Tensor:
        tokens = encoder(ids, segments, checkpointing).flatten(0, 1)
        logits = head(tokens[positions] if only_masked else tokens, encoder.words.weight)
        return functional.cross_entropy(logits, labels)

    return Twin(model, loss)


def twin_of(workload: Workload, checkpointing: bool, start: Path, only_masked: bool) -> Twin:
    if workload.model == "masked-lm":
        return masked_lm(workload, checkpointing, start, only_masked)
    return (bert if workload.model == "bert" else vit)(workload, checkpointing, start)


def flops_of(workload: Workload) -> float:
    """Of the products that a step cannot do without: nothing recomputed counts."""
    config: torch_vit.VitConfig | torch_bert.BertConfig
    if workload.model in torch_vit.PRESETS:
        config = vit_config(workload)
        tokens = 1 + (workload.length // config.patch_size) ** 2
        patches = workload.length**2 * config.channels * config.width
        ends = workload.batch * (4 * patches + 6 * config.width * config.classes)
        # For all but the class token, the last block needs only keys and values.
        unread = config.width * (2 * config.width + 2 * config.mlp_width + 2 * tokens)
        ends -= 6 * workload.batch * (tokens - 1) * unread
    else:
        config, tokens = bert_config(workload), workload.length
        decoded = masked_count(workload) if workload.model == "masked-lm" else 0
        ends = 6 * decoded * config.width * (config.width + config.vocabulary)
    per_token = config.width * (4 * config.width + 2 * config.mlp_width + 2 * tokens)
    return ends + 6.0 * workload.batch * tokens * workload.layers * per_token
