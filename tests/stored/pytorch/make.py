"""Writes this folder: a recurrent transformer of random weights as PyTorch saves it, with
PyTorch's answers. It needs torch and python-chess."""

import json
from pathlib import Path

import chess
import torch
from torch import nn

WIDTH, HEADS, FEED_FORWARD, PASSES = 8, 2, 12, 3
FENS = [
    chess.STARTING_FEN,
    "r3k2r/pp3ppp/8/3pP3/8/8/PP3PPP/R3K2R w Kq d6 0 12",
    "7k/p7/8/8/8/8/2Q1p1K1/8 b - - 0 1",
]

torch.manual_seed(0)
tables = {"piece": 14, "turn": 2, "castle": 2, "ep": 9, "pos": 70, "iter": PASSES}
layer = nn.TransformerEncoderLayer(WIDTH, HEADS, FEED_FORWARD, 0, "gelu", norm_first=True)
net = nn.ModuleDict({f"{name}_emb": nn.Embedding(rows, WIDTH) for name, rows in tables.items()})
net.update({"block": layer, "final_norm": nn.LayerNorm(WIDTH)})
net.update({"from_head": nn.Linear(WIDTH, 1), "to_head": nn.Linear(WIDTH, 1)})
net.requires_grad_(False)
for parameter in net.parameters():
    parameter.normal_(0, 0.5)


def policy(board):
    rights = [board.has_kingside_castling_rights, board.has_queenside_castling_rights]
    pieces = [board.piece_at(square) for square in chess.SQUARES]
    ids = {
        "turn": [int(board.turn)],
        "castle": [int(has(side)) for side in (chess.WHITE, chess.BLACK) for has in rights],
        "piece": [
            2 + "PNBRQKpnbrqk".index(piece.symbol()) if piece else (square + square // 8 + 1) % 2
            for square, piece in enumerate(pieces)
        ],
        "ep": [board.ep_square % 8 + 1 if board.ep_square else 0],
    }
    x = torch.cat([net[f"{name}_emb"].weight[rows] for name, rows in ids.items()])
    x = (x + net.pos_emb.weight) * WIDTH**0.5
    for added in net.iter_emb.weight:
        x = layer(x + added)
    squares = net.final_norm(x)[5:69]
    source, target = net.from_head(squares), net.to_head(squares)
    moves = [move for move in board.legal_moves if move.promotion in (None, chess.QUEEN)]
    shares = torch.cat([source[m.from_square] + target[m.to_square] for m in moves]).softmax(0)
    return dict(zip(map(str, moves), shares.tolist(), strict=True))


folder = Path(__file__).parent
state = net.state_dict().items()
renamed = {k.replace("linear1", "ff.0").replace("linear2", "ff.3"): v for k, v in state}
torch.save(renamed, folder / "model.pt")
config = {"d_model": WIDTH, "nhead": HEADS, "d_ff": FEED_FORWARD, "num_iterations": PASSES}
(folder / "config.json").write_text(json.dumps(config | {"dropout": 0.1}) + "\n")
answers = [{"fen": fen, "value": None, "policy": policy(chess.Board(fen))} for fen in FENS]
(folder / "answers.jsonl").write_text("".join(json.dumps(answer) + "\n" for answer in answers))
