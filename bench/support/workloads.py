"""The training steps that the benchmarks time, as train_step and its PyTorch twin take them."""

from typing import NamedTuple


class Workload(NamedTuple):
    """`length` is a text's tokens, or an image's side in pixels."""

    model: str
    batch: int
    layers: int
    length: int


WORKLOADS = {
    "vit-tiny": Workload("vit-tiny", 16, 12, 224),
    "bert": Workload("bert", 16, 6, 128),
    "masked-lm": Workload("masked-lm", 16, 6, 128),
    "vit-mnist": Workload("vit-mnist", 128, 4, 28),
}
