#!/usr/bin/env python3
"""Write the openings that `chessformer eval` starts its games from.

Each line is eight plies in UCI notation. Every ply is drawn at random from the moves that
Stockfish ranks close to its best, and a line is kept when a deeper search finds it balanced.
The same seed and Stockfish version give the same file:

    python3 scripts/make_openings.py > assets/openings.txt
"""

import argparse
import random

import chess
import chess.engine

PLIES = 8
CANDIDATES = 5
CANDIDATE_DEPTH = 6
CANDIDATE_MARGIN_CP = 40
BALANCE_DEPTH = 10
BALANCE_CP = 60


def ranked_moves(
    engine: chess.engine.SimpleEngine, board: chess.Board, depth: int, lines: int
) -> list[tuple[chess.Move, int]]:
    """The best moves with their centipawns. A new `game` clears the engine's memory."""
    found = engine.analyse(board, chess.engine.Limit(depth=depth), multipv=lines, game=object())
    return [(line["pv"][0], line["score"].relative.score(mate_score=10_000)) for line in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="/usr/games/stockfish")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    rng = random.Random(args.seed)
    candidates: dict[str, list[chess.Move]] = {}
    tried: set[str] = set()
    kept = 0
    with chess.engine.SimpleEngine.popen_uci(args.engine) as engine:
        while kept < args.count:
            board = chess.Board()
            while board.ply() < PLIES and not board.is_game_over():
                key = board.epd()
                if key not in candidates:
                    ranked = ranked_moves(engine, board, CANDIDATE_DEPTH, CANDIDATES)
                    floor = ranked[0][1] - CANDIDATE_MARGIN_CP
                    candidates[key] = [move for move, cp in ranked if cp >= floor]
                board.push(rng.choice(candidates[key]))
            if board.is_game_over() or board.epd() in tried:
                continue
            tried.add(board.epd())
            if abs(ranked_moves(engine, board, BALANCE_DEPTH, 1)[0][1]) <= BALANCE_CP:
                print(" ".join(move.uci() for move in board.move_stack))
                kept += 1


if __name__ == "__main__":
    main()
