"""retape's ViT in PyTorch, with its parameters in the same order."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


@dataclass(frozen=True)
class VitConfig:
    image_size: int
    patch_size: int
    channels: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    classes: int


PRESETS = {
    "vit-mnist": VitConfig(28, 7, 1, 64, 4, 4, 128, 10),
    "vit-tiny": VitConfig(224, 16, 3, 192, 12, 3, 768, 1000),
    "vit-base": VitConfig(224, 16, 3, 768, 12, 12, 3072, 1000),
}


class Block(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=1e-12)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, eps=1e-12)
        self.up = nn.Linear(width, mlp_width)
        self.down = nn.Linear(mlp_width, width)

    def attention(self, x: Tensor, visible: Tensor | None = None, dropout: float = 0.0) -> Tensor:
        query, key, value = (
            project(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, visible, dropout)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def mlp(self, x: Tensor) -> Tensor:
        return self.down(functional.gelu(self.up(x)))


class PreNormBlock(Block):
    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Vit(nn.Module):
    def __init__(self, config: VitConfig) -> None:
        super().__init__()
        tokens = 1 + (config.image_size // config.patch_size) ** 2
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.positions = nn.Parameter(torch.zeros(1, tokens, config.width))
        self.patches = nn.Conv2d(
            config.channels, config.width, config.patch_size, stride=config.patch_size
        )
        self.blocks = nn.ModuleList(
            PreNormBlock(config.width, config.heads, config.mlp_width) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width, eps=1e-12)
        self.classifier = nn.Linear(config.width, config.classes)

    def forward(self, images: Tensor, checkpointing: bool = False) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], dim=1) + self.positions
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if checkpointing else block(x)
        return self.classifier(self.norm(x[:, 0]))
