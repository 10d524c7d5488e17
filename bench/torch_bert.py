"""gpu/bert.hpp's BERT in PyTorch, with its parameters in the same order."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_vit import Block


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
    "bert-12": BertConfig(30522, 512, 384, 12, 12, 1536, 128),
    "bert-base": BertConfig(30522, 512, 768, 12, 12, 3072, 384),
}


class PostNormBlock(Block):
    def forward(self, x: Tensor, visible: Tensor, dropout: float) -> Tensor:
        mixed = self.attention(x, visible, dropout)
        x = self.attention_norm(x + functional.dropout(mixed, dropout))
        return self.mlp_norm(x + functional.dropout(self.mlp(x), dropout))


class Bert(nn.Module):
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
        self.span = nn.Linear(config.width, 2)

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
        return self.span(x)
