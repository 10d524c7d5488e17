"""retape's BERT in PyTorch, with its parameters in the same order."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from peers.torch_vit import Block


@dataclass(frozen=True)
class BertConfig:
    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    length: int


PRESETS = {
    "bert-toy": BertConfig(50, 32, 64, 2, 4, 128, 24),
    "bert-small": BertConfig(30522, 512, 384, 6, 12, 1536, 128),
    "bert-base": BertConfig(30522, 512, 768, 12, 12, 3072, 384),
}


class PostNormBlock(Block):
    def forward(self, x: Tensor, visible: Tensor, dropout: float) -> Tensor:
        mixed = self.attention(x, visible, dropout)
        x = self.attention_norm(x + functional.dropout(mixed, dropout))
        return self.mlp_norm(x + functional.dropout(self.mlp(x), dropout))


class BertEncoder(nn.Module):
    def __init__(self, config: BertConfig, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.words = nn.Embedding(config.vocabulary, config.width, padding_idx=0)
        self.positions = nn.Embedding(config.positions, config.width)
        self.segments = nn.Embedding(2, config.width)
        self.norm = nn.LayerNorm(config.width, eps=1e-12)
        self.blocks = nn.ModuleList(
            PostNormBlock(config.width, config.heads, config.mlp_width)
            for _ in range(config.layers)
        )

    def forward(self, ids: Tensor, segment_ids: Tensor, checkpointing: bool = False) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        visible = (ids != 0)[:, None, None, :]
        x = self.words(ids) + self.segments(segment_ids) + self.positions.weight[: ids.size(1)]
        x = functional.dropout(self.norm(x), dropout)
        for block in self.blocks:
            if checkpointing:
                x = checkpoint(block, x, visible, dropout, use_reentrant=False)
            else:
                x = block(x, visible, dropout)
        return x


class Bert(BertEncoder):
    def __init__(self, config: BertConfig, dropout: float) -> None:
        super().__init__(config, dropout)
        self.span = nn.Linear(config.width, 2)

    def forward(self, ids: Tensor, segment_ids: Tensor, checkpointing: bool = False) -> Tensor:
        return self.span(super().forward(ids, segment_ids, checkpointing))


class MaskedLmHead(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(config.vocabulary))
        self.dense = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width, eps=1e-12)

    def forward(self, tokens: Tensor, words: Tensor) -> Tensor:
        return functional.linear(self.norm(functional.gelu(self.dense(tokens))), words, self.bias)
