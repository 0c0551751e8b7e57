"""`moveformer`."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import Batch, Json, Twin, Weights, linear, norm

# A column of the bias table that no pair uses, and that stays zero.
NO_LINK = 255


def bias_columns(pairing: Json) -> Tensor:
    """`[queries, keys, 2]`"""
    offsets = torch.tensor(pairing["query_codes"])[:, None] + torch.tensor(pairing["key_codes"])
    links = torch.full_like(offsets, NO_LINK)
    query, key, column = torch.tensor(pairing["links"], dtype=torch.long).reshape(-1, 3).T
    links[query, key] = column
    return torch.stack([offsets, links], -1)


class Moveformer(Twin):
    inputs: tuple[str, ...] = (
        "piece_ids",
        "move_ids",
        "movers",
        "piece_mask",
        "move_mask",
        "self_attn",
        "cross_attn",
    )

    def __init__(self, checkpoint: Path, config: Json, device: str, dtype: torch.dtype) -> None:
        super().__init__(checkpoint, config, device, dtype)
        self.move_layers: int = config.get("move_layers", 1)
        if self.move_layers > 1:
            self.inputs = (*self.inputs, "move_attn")

    def tensors(self, example: Json) -> Batch:
        piece_ids, movers, move_ids = map(torch.tensor, example["ids"])
        # In the order in which the blocks run. Those of the pieces share one.
        pairings, first = example["pairings"], min(self.config["layers"], 1)
        more = {"move_attn": bias_columns(pairings[first + 1])} if self.move_layers > 1 else {}
        return more | {
            "piece_ids": piece_ids,
            "move_ids": move_ids,
            "movers": movers,
            "piece_mask": torch.zeros(len(piece_ids)),
            "move_mask": torch.zeros(len(move_ids)),
            "self_attn": bias_columns(pairings[0]),
            "cross_attn": bias_columns(pairings[first]),
            "policy": torch.tensor(example["policy_targets"][0]),
            "value": torch.tensor(example["value_targets"][0]),
        }

    def compile(self) -> None:
        self.block = torch.compile(self.block, dynamic=True, fullgraph=True)  # type: ignore[method-assign]

    def embed(self, name: str, ids: Tensor) -> Tensor:
        table = self.weights[f"{name}.weight"]
        if torch.compiler.is_exporting():
            # ONNX has no bags, and would get a loop.
            return F.embedding(ids, table).sum(2)
        return F.embedding_bag(ids.flatten(0, 1), table, mode="sum").view(*ids.shape[:2], -1)

    def bias(self, table: Tensor, columns: Tensor) -> Tensor:
        """`[positions, heads, queries, keys]`"""
        if not self.training:
            offsets, links = (F.embedding(ids, table.T.contiguous()) for ids in columns.unbind(-1))
            return (offsets + links).permute(0, 3, 1, 2)
        # `gather` has the quickest backward pass of PyTorch's lookups.
        tables = table.expand(len(columns), -1, -1)
        offsets, links = (
            tables.gather(2, ids.flatten(1)[:, None].expand(-1, len(table), -1))
            for ids in columns.unbind(-1)
        )
        return (offsets + links).view(-1, len(table), *columns.shape[1:3])

    def block(
        self, w: Weights, x: Tensor, others: Tensor | None, columns: Tensor, mask: Tensor
    ) -> Tensor:
        attention = "self_attn" if others is None else "cross_attn"
        projected = F.linear(norm(w, "norm1", x), w[f"{attention}.in_proj_weight"])
        if others is None:
            parts = projected.chunk(3, -1)
        else:
            parts = (projected, *F.linear(others, w[f"{attention}.kv_proj_weight"]).chunk(2, -1))
        head_width = self.config["head_width"]
        q, k, v = (part.unflatten(-1, (-1, head_width)).transpose(1, 2) for part in parts)

        bias = self.bias(w[f"{attention}.pair_bias"], columns) + mask[:, None, None]
        weights = torch.softmax((q * head_width**-0.5) @ k.mT + bias, -1)
        x = x + linear(w, f"{attention}.out_proj", (weights @ v).transpose(1, 2).flatten(2))
        hidden = F.gelu(linear(w, "mlp.up_proj", norm(w, "norm2", x)))
        return x + linear(w, "mlp.down_proj", hidden)

    def heads(self, batch: Batch) -> list[Tensor]:
        w, pieces = self.weights, self.embed("piece_embed", batch["piece_ids"])
        of_pieces = batch["piece_mask"]
        for layer in range(self.config["layers"]):
            pieces = self.block(
                self.under[f"blocks.{layer}."], pieces, None, batch["self_attn"], of_pieces
            )
        pieces = norm(w, "piece_norm", pieces)

        movers = batch["movers"].expand(-1, -1, pieces.shape[-1])
        moves = self.embed("move_embed", batch["move_ids"])
        moves = moves + linear(w, "piece_to_move", pieces).gather(1, movers)
        for number in range(1, self.move_layers + 1):
            own = self.under["move_block." if number == 1 else f"move_block_{number}."]
            if number % 2:
                moves = self.block(own, moves, pieces, batch["cross_attn"], of_pieces)
            else:
                moves = self.block(own, moves, None, batch["move_attn"], batch["move_mask"])
        moves = norm(w, "move_norm", moves)
        logits = linear(w, "policy", moves).squeeze(-1).float() + batch["move_mask"]

        board = (torch.softmax(batch["piece_mask"], -1)[:, None] @ pieces).squeeze(1)
        plan = (torch.softmax(logits.detach(), -1).to(moves.dtype)[:, None] @ moves).squeeze(1)
        hidden = linear(w, "value_from_pieces", board) + linear(w, "value_from_moves", plan)
        return [logits, linear(w, "value", F.gelu(hidden)).float()]

    def judge(self, heads: list[Tensor], batch: Batch) -> Tensor:
        logits, value = heads
        value_loss = F.binary_cross_entropy_with_logits(value, batch["value"])
        return F.cross_entropy(logits, batch["policy"]).add(
            value_loss, alpha=self.config["value_weight"]
        )
