"""The optimizer step of `train-sl`, in PyTorch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Batch, Json, Twin

NOT_HIDDEN = ("emb", "bias", "act_proj")


@dataclass(frozen=True)
class Setting:
    dtype: torch.dtype
    compiled: bool
    # The positions of one forward pass; a step accumulates several.
    slice_len: int
    # Whole steps are replayed as CUDA graphs, one for each batch.
    graphed: bool = False

    def __str__(self) -> str:
        name = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}[self.dtype]
        mode = ("compiled" if self.compiled else "eager") + (", graphs" if self.graphed else "")
        return f"{name}, {mode}, slices of {self.slice_len}"


class Trainer:
    def __init__(self, model: Twin, train: Json, setting: Setting, device: str) -> None:
        self.model, self.setting = model, setting
        model.training = True
        if setting.compiled:
            model.compile()
        is_reduced = setting.dtype != torch.float32
        self.autocast = torch.autocast(device, setting.dtype, is_reduced, not setting.graphed)
        learned = {name: weight for name, weight in model.weights.items() if weight.requires_grad}
        self.parameters = list(learned.values())
        hidden: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight in learned.items():
            is_matrix = weight.ndim == 2 and len(weight) > 1
            is_hidden = is_matrix and not any(word in name for word in NOT_HIDDEN)
            (hidden if is_hidden and train["optimizer"] == "muon" else others).append(weight)
        rate = train["learning_rate"]
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, rate, fused=True, capturable=setting.graphed)
        ]
        if hidden:
            self.optimizers.append(torch.optim.Muon(hidden, rate, adjust_lr_fn="match_rms_adamw"))

    def step(self, slices: list[Batch]) -> None:
        for batch in slices:
            with self.autocast:
                loss = self.model.loss(batch) / len(slices)
            torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def prepare(self, batches: list[list[Batch]]) -> list[Callable[[], None]]:
        """A step for each batch, warmed up and compiled."""
        steps: list[Callable[[], None]] = [functools.partial(self.step, each) for each in batches]
        for step in steps:
            step()
        if not self.setting.graphed:
            return steps
        graphs = [torch.cuda.CUDAGraph() for _ in steps]
        pool = torch.cuda.graph_pool_handle()
        for graph, step in zip(graphs, steps, strict=True):
            with torch.cuda.graph(graph, pool):
                step()
        return [graph.replay for graph in graphs]
