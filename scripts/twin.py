"""`moveformer` in PyTorch: the peer that `compare.py` times. It loads our checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

Json = dict[str, Any]

HEAD_WIDTH = 16
MASKED = -1e9
# A column of the bias table that no pair uses, and that stays zero.
NO_LINK = 255


class Batch(NamedTuple):
    """B positions, padded to P pieces and M moves."""

    piece_ids: Tensor  # [B, P, 8]
    move_ids: Tensor  # [B, M, 9]
    movers: Tensor  # [B, M]
    piece_mask: Tensor  # [B, P], 0 or MASKED
    move_mask: Tensor  # [B, M]
    among_pieces: Tensor  # [B, P, P, 2], columns of the bias table
    moves_to_pieces: Tensor  # [B, M, P, 2]
    policy: Tensor  # [B, M]
    value: Tensor  # [B]


def centipawns(line: Json) -> float:
    if "mate" in line:
        return 10_000.0 if line["mate"] > 0 else -10_000.0
    return float(max(-10_000, min(10_000, line["cp"])))


def targets(label: Json, moves: list[str]) -> tuple[Tensor, Tensor]:
    """The policy over `moves`, and the win probability."""
    cp = torch.tensor([centipawns(line) for line in label["moves"]])
    haste = torch.tensor([0.4 / line["mate"] if "mate" in line else 0.0 for line in label["moves"]])
    winning = torch.sigmoid(0.00368208 * cp)
    policy = torch.zeros(len(moves))
    places = [moves.index(line["uci"]) for line in label["moves"]]
    policy[places] = torch.softmax((winning + 1e-4 * cp + haste) / 0.02, 0)
    return policy, winning[0]


def bias_columns(geometry: Json) -> Tensor:
    offsets = torch.tensor(geometry["query_codes"])[:, None] + torch.tensor(geometry["key_codes"])
    links = torch.full_like(offsets, NO_LINK)
    query, key, column = torch.tensor(geometry["links"], dtype=torch.long).reshape(-1, 3).T
    links[query, key] = column
    return torch.stack([offsets, links], -1)


def padded(tensors: list[Tensor], filler: float = 0) -> Tensor:
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    result = tensors[0].new_full([len(tensors), *shape], filler)
    for row, tensor in zip(result, tensors, strict=True):
        row[tuple(slice(size) for size in tensor.shape)] = tensor
    return result


def collate(examples: list[tuple[Json, Json]]) -> Batch:
    """Each example is a label and what the `moveformer_tokens` example prints for it."""
    tokens = [described for _, described in examples]
    policies, values = zip(*(targets(label, t["moves"]) for label, t in examples), strict=True)
    return Batch(
        piece_ids=padded([torch.tensor(t["piece_ids"]) for t in tokens]),
        move_ids=padded([torch.tensor(t["move_ids"]) for t in tokens]),
        movers=padded([torch.tensor(t["movers"]) for t in tokens]),
        piece_mask=padded([torch.zeros(len(t["piece_ids"])) for t in tokens], MASKED),
        move_mask=padded([torch.zeros(len(t["moves"])) for t in tokens], MASKED),
        among_pieces=padded([bias_columns(t["among_pieces"]) for t in tokens]),
        moves_to_pieces=padded([bias_columns(t["moves_to_pieces"]) for t in tokens]),
        policy=padded(list(policies)),
        value=torch.stack(values),
    )


class Moveformer:
    def __init__(self, checkpoint: Path, device: str) -> None:
        tensors = load_file(checkpoint / "model.safetensors", device=device)
        self.weights = {name: tensor.requires_grad_() for name, tensor in tensors.items()}
        self.layers = sum(name.endswith("self_attn.pair_bias") for name in self.weights)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name: str, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], 1.1920929e-07)

    def embed(self, name: str, ids: Tensor) -> Tensor:
        table = self.weights[f"{name}.weight"]
        return F.embedding_bag(ids.flatten(0, 1), table, mode="sum").view(*ids.shape[:2], -1)

    def block(self, name: str, x: Tensor, others: Tensor | None, batch: Batch) -> Tensor:
        attention = f"{name}.{'self' if others is None else 'cross'}_attn"
        projected = F.linear(
            self.norm(f"{name}.norm1", x), self.weights[f"{attention}.in_proj_weight"]
        )
        if others is None:
            parts, columns = projected.chunk(3, -1), batch.among_pieces
        else:
            memory = F.linear(others, self.weights[f"{attention}.kv_proj_weight"])
            parts, columns = (projected, *memory.chunk(2, -1)), batch.moves_to_pieces
        q, k, v = (part.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for part in parts)

        # `gather` has the quickest backward pass of PyTorch's lookups on a CPU.
        table = self.weights[f"{attention}.pair_bias"]
        offsets, links = (
            table.expand(len(x), -1, -1).gather(
                2, ids.flatten(1)[:, None].expand(-1, len(table), -1)
            )
            for ids in columns.unbind(-1)
        )
        bias = (offsets + links).unflatten(2, columns.shape[1:3]) + batch.piece_mask[:, None, None]
        weights = torch.softmax((q * HEAD_WIDTH**-0.5) @ k.mT + bias, -1)
        x = x + self.linear(f"{attention}.out_proj", (weights @ v).transpose(1, 2).flatten(2))
        hidden = F.gelu(self.linear(f"{name}.mlp.up_proj", self.norm(f"{name}.norm2", x)))
        return x + self.linear(f"{name}.mlp.down_proj", hidden)

    def loss(self, batch: Batch) -> Tensor:
        pieces = self.embed("piece_embed", batch.piece_ids)
        for layer in range(self.layers):
            pieces = self.block(f"blocks.{layer}", pieces, None, batch)
        pieces = self.norm("piece_norm", pieces)

        movers = batch.movers[..., None].expand(-1, -1, pieces.shape[-1])
        moves = self.embed("move_embed", batch.move_ids)
        moves = moves + self.linear("piece_to_move", pieces).gather(1, movers)
        moves = self.norm("move_norm", self.block("move_block", moves, pieces, batch))
        logits = self.linear("policy", moves).squeeze(-1).float() + batch.move_mask

        board = (torch.softmax(batch.piece_mask, -1)[:, None] @ pieces).squeeze(1)
        plan = (torch.softmax(logits.detach(), -1)[:, None] @ moves).squeeze(1)
        hidden = self.linear("value_from_pieces", board) + self.linear("value_from_moves", plan)
        value = self.linear("value", F.gelu(hidden)).squeeze(-1).float()
        value_loss = F.binary_cross_entropy_with_logits(value, batch.value)
        return F.cross_entropy(logits, batch.policy) + 2 * value_loss


@dataclass(frozen=True)
class Setting:
    bf16: bool
    compiled: bool
    # The positions of one forward pass; a step accumulates several.
    slice_len: int

    def __str__(self) -> str:
        mode = "compiled" if self.compiled else "eager"
        return f"{'bf16' if self.bf16 else 'f32'}, {mode}, slices of {self.slice_len}"


class Trainer:
    """The optimizer step of `train-sl`: Muon on hidden matrices, AdamW on the rest, clipping."""

    def __init__(self, model: Moveformer, setting: Setting, device: str) -> None:
        self.parameters = list(model.weights.values())
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=setting.bf16)
        self.loss: Callable[[Batch], Tensor] = model.loss
        if setting.compiled:
            self.loss = torch.compile(model.loss, dynamic=True, fullgraph=True)
        hidden: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight in model.weights.items():
            is_hidden = (
                weight.ndim == 2 and len(weight) > 1 and "embed" not in name and "bias" not in name
            )
            (hidden if is_hidden else others).append(weight)
        self.optimizers = [
            torch.optim.Muon(hidden, lr=4e-3, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, lr=4e-3, betas=(0.9, 0.99), weight_decay=0.01, fused=True),
        ]

    def step(self, slices: list[Batch]) -> None:
        for batch in slices:
            with self.autocast:
                loss = self.loss(batch) / len(slices)
            torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
