"""What the twins share. An example is a line of `chessformer encode`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

Json = dict[str, Any]
Batch = dict[str, Tensor]
Weights = dict[str, Tensor]

MASKED = -1e9


class Twin(ABC):
    # The parts of a batch that `heads` reads.
    inputs: tuple[str, ...]

    def __init__(self, checkpoint: Path, config: Json, device: str, dtype: torch.dtype) -> None:
        tensors = load_file(checkpoint / "model.safetensors", device=device)
        self.weights: Weights = {
            name: torch.nn.Parameter(tensor.to(dtype), "running" not in name)
            for name, tensor in tensors.items()
        }
        self.config = config
        self.training = False
        # By each prefix that ends in a dot, the weights under it.
        self.under: dict[str, Weights] = {}
        for name, weight in self.weights.items():
            for end in (at + 1 for at, letter in enumerate(name) if letter == "."):
                self.under.setdefault(name[:end], {})[name[end:]] = weight

    def dropout(self) -> float:
        return float(self.config["dropout"]) if self.training else 0.0

    def compile(self) -> None:
        self.loss = torch.compile(self.loss, fullgraph=True)  # type: ignore[method-assign]

    @abstractmethod
    def tensors(self, example: Json) -> Batch:
        """One position's part of a batch."""

    @abstractmethod
    def heads(self, batch: Batch) -> list[Tensor]:
        """The policy's logits and the value, as far as the model has them."""

    @abstractmethod
    def judge(self, heads: list[Tensor], batch: Batch) -> Tensor:
        """The mean loss over the batch."""

    def loss(self, batch: Batch) -> Tensor:
        return self.judge(self.heads(batch), batch)


def collate(positions: list[Batch], device: str) -> Batch:
    """Stacks positions, padded with zeros, or in a mask with MASKED."""
    batch = {}
    for name in positions[0]:
        tensors = [position[name] for position in positions]
        shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
        padded = tensors[0].new_full([len(tensors), *shape], MASKED if "mask" in name else 0)
        for row, tensor in zip(padded, tensors, strict=True):
            row[tuple(slice(size) for size in tensor.shape)] = tensor
        batch[name] = padded.to(device)
    return batch


def linear(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def norm(w: Weights, name: str, x: Tensor) -> Tensor:
    if f"{name}.bias" in w:
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])
    return F.rms_norm(x, x.shape[-1:], w[f"{name}.weight"], 1.1920929e-07)
