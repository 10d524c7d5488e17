"""PyTorch's bf16 training step, eager or compiled. It mirrors gpu/steps.hpp."""

import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from peers.torch_tasks import make_task
from peers.torch_training import read_into
from support.step_server import Figures


class AutocastTraining:
    def __init__(
        self, preset: str, batch: int, dropout: float, device: str, compiled: bool
    ) -> None:
        self.device, self.dropout = device, dropout
        with torch.device(device):
            self.task = make_task(preset, batch, dropout)
        self.parameters = list(self.task.model.parameters())
        self.optimizer = torch.optim.AdamW(self.parameters, lr=1e-4, fused=True)
        self.timed_forward = (
            torch.compile(self.forward, fullgraph=True, dynamic=False) if compiled else self.forward
        )

    def read_start(self, folder: Path) -> Tensor:
        """Takes retape's weights and batch, and returns its logits."""
        logits = torch.empty(self.task.logits_shape, device=self.device)
        tensors = [*self.parameters, *self.task.inputs, self.task.labels, logits]
        read_into(tensors, folder / "start0.f32")
        return logits

    def forward(self) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device, torch.bfloat16):
            logits = self.task.model(*self.task.inputs)
            return functional.cross_entropy(logits.float(), self.task.labels), logits.detach()

    def update(self, loss: Tensor) -> None:
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def check(self) -> tuple[Figures, Tensor]:
        """A step without dropout, and its logits."""
        if self.dropout == 0:
            loss, logits = self.timed_forward()
        else:  # eager, or it would compile a second graph that is never timed
            self.task.model.eval()
            loss, logits = self.forward()
            self.task.model.train()
        self.update(loss)
        return {"loss": loss.item()}, logits.float()

    def queued(self, steps: int) -> Figures:
        on_gpu = self.device == "cuda"
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            loss, _logits = self.timed_forward()
            self.update(loss)
        if on_gpu:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        peak_bytes = self.peak_bytes() if on_gpu else 0
        return {"seconds": seconds / steps, "loss": loss.item(), "peak_bytes": peak_bytes}

    def peak_bytes(self) -> int:
        """The allocator's own peak would include the other side's weights and moments."""
        lasting = 3 * sum(parameter.nbytes for parameter in self.parameters)
        lasting += sum(tensor.nbytes for tensor in self.task.inputs)
        return lasting + torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
