#!/usr/bin/env python3
"""Print variants of labelled puzzles as FENs, so that a model cannot learn them by heart.

A variant has a few bystanders moved to safe squares. That may spoil the solution, so label it anew:

    zstd -dc puzzles.jsonl.zst | python3 scripts/vary_puzzles.py > variants.fen
"""

import json
import random
import sys

import chess

VARIANTS = 2
MOVED_PIECES = (2, 5)


def safe_squares(board: chess.Board, square: chess.Square) -> list[chess.Square]:
    if board.piece_type_at(square) == chess.PAWN:
        reach = [step for step in (square - 8, square + 8) if chess.A2 <= step <= chess.H7]
    else:
        reach = list(board.attacks(square))
    enemy = not board.color_at(square)
    return [to for to in reach if not board.piece_at(to) and not board.is_attacked_by(enemy, to)]


def variant(puzzle: chess.Board, solution: chess.Move, rng: random.Random) -> chess.Board:
    board = puzzle.copy()
    for _ in range(rng.randint(*MOVED_PIECES)):
        square = rng.choice(
            sorted(board.piece_map().keys() - {solution.from_square, solution.to_square})
        )
        if squares := safe_squares(board, square):
            board.set_piece_at(rng.choice(squares), board.remove_piece_at(square))
    board.castling_rights, board.ep_square = board.clean_castling_rights(), None
    return board


def main() -> None:
    rng = random.Random(0)
    for label in map(json.loads, sys.stdin):
        # Stockfish missed this solution, and would miss that of a variant.
        if not label["moves"]:
            continue
        puzzle, solution = chess.Board(label["fen"]), chess.Move.from_uci(label["uci"])
        for _ in range(VARIANTS):
            board = variant(puzzle, solution, rng)
            if board.is_valid() and board.occupied != puzzle.occupied:
                print(board.fen())


if __name__ == "__main__":
    main()
