"""`chessformer` with added embeddings, and `recurrent`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import Batch, Json, Twin, Weights, linear, norm

FEN_TABLES = [
    *(f"fen_tokenizer.{name}_embed.weight" for name in ("piece", "pos", "side")),
    *(f"fen_tokenizer.castling_embed_{right}" for right in "KQkq"),
    *(f"fen_tokenizer.no_{name}_embed" for name in ("castling", "en_passant")),
    *(f"fen_tokenizer.{name}_embed.weight" for name in ("half_move", "full_move", "repetition")),
    "act_token",
    "val_token",
]
BOARD_TABLES = [f"{name}_emb.weight" for name in ("piece", "turn", "castle", "ep", "pos")]


def block(w: Weights, x: Tensor, heads: int, dropout: float, kept: tuple[int, int]) -> Tensor:
    """Only the `kept` tokens go on past attention."""
    projected = F.linear(
        norm(w, "norm1", x), w["self_attn.in_proj_weight"], w.get("self_attn.in_proj_bias")
    )
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in projected.chunk(3, -1))
    attended = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout).transpose(1, 2).flatten(2)
    x, attended = x[:, slice(*kept)], attended[:, slice(*kept)]
    x = x + F.dropout(linear(w, "self_attn.out_proj", attended), dropout)
    normed = norm(w, "norm2", x)
    if "ff.0.weight" in w:
        hidden, down = F.gelu(linear(w, "ff.0", normed)), "ff.3"
    else:
        gate, up = (linear(w, f"mlp.{name}_proj", normed) for name in ("gate", "up"))
        hidden, down = F.silu(gate) * up, "mlp.down_proj"
    return x + F.dropout(linear(w, down, F.dropout(hidden, dropout)), dropout)


class Transformer(Twin):
    inputs = ("ids",)
    block = staticmethod(block)

    def compile(self) -> None:
        # One compiled block serves every layer.
        self.block = torch.compile(block, dynamic=False, fullgraph=True)

    def embed(self, tables: list[str], ids: Tensor) -> Tensor:
        """An id of -1 stands for zeros."""
        rows = [self.weights[name].flatten(0, -2) for name in tables]
        table = torch.cat([torch.zeros_like(rows[0][:1]), *rows])
        return F.embedding(ids + 1, table).sum(2)


class Chessformer(Transformer):
    def tensors(self, example: Json) -> Batch:
        policy, illegal = map(torch.tensor, example["policy_targets"])
        ids, value = torch.tensor(example["ids"][0]), torch.tensor(example["value_targets"][0])
        return {"ids": ids, "policy": policy.argmax(), "illegal": illegal, "value": value}

    def heads(self, batch: Batch) -> list[Tensor]:
        w, config, x = self.weights, self.config, self.embed(FEN_TABLES, batch["ids"])
        for layer in range(config["num_blocks"]):
            kept = (73 if layer + 1 == config["num_blocks"] else 0, 75)
            own = self.under[f"blocks.{layer}."]
            x = self.block(own, x, config["num_heads"], self.dropout(), kept)
        x = norm(w, "final_norm", x)
        return [linear(w, "act_proj", x[:, 0]).float(), linear(w, "val_proj", x[:, 1]).float()]

    def judge(self, heads: list[Tensor], batch: Batch) -> Tensor:
        config, (logits, value) = self.config, heads
        invalid = (torch.softmax(logits, -1) * batch["illegal"]).sum(-1).mean()
        loss: Tensor = config["value_weight"] * F.mse_loss(value, batch["value"])
        loss += config["invalid_weight"] * invalid
        return loss + F.cross_entropy(logits, batch["policy"])


class Recurrent(Transformer):
    def tensors(self, example: Json) -> Batch:
        squares = torch.tensor(example["policy_targets"]).argmax(-1)
        return {"ids": torch.tensor(example["ids"][0]), "squares": squares}

    def heads(self, batch: Batch) -> list[Tensor]:
        w, config, own = self.weights, self.config, self.under["block."]
        x = self.embed(BOARD_TABLES, batch["ids"]) * config["d_model"] ** 0.5
        x = F.dropout(x, self.dropout())
        for turn, embedding in enumerate(w["iter_emb.weight"]):
            kept = (5, 69) if turn + 1 == config["num_iterations"] else (0, 70)
            x = self.block(own, x + embedding, config["nhead"], self.dropout(), kept)
        x = norm(w, "final_norm", x)
        logits = torch.cat([linear(w, name, x) for name in ("from_head", "to_head")], -1)
        return [logits.float()]

    def judge(self, heads: list[Tensor], batch: Batch) -> Tensor:
        return 2 * F.cross_entropy(heads[0], batch["squares"])
