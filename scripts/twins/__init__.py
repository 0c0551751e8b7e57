"""Each architecture in PyTorch: the peers that `compare.py` times. They load our checkpoints."""

import json
from pathlib import Path

import torch

from .base import Twin
from .boards import Cnn, Resnet
from .moveformer import Moveformer
from .transformers import Chessformer, Recurrent

TWINS: dict[str, type[Twin]] = {
    twin.__name__.lower(): twin for twin in (Moveformer, Chessformer, Recurrent, Cnn, Resnet)
}


def load(checkpoint: Path, device: str, dtype: torch.dtype = torch.float32) -> Twin:
    config = json.loads((checkpoint / "config.json").read_text())
    return TWINS[config["architecture"]](checkpoint, config, device, dtype)
