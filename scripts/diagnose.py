#!/usr/bin/env python3
"""Class the games that a player did not win, by the move that cost it most.

    chessformer eval --opponent stockfish:skill=3 --games 200 --pgn games.pgn
    python3 scripts/diagnose.py games.pgn

The player is whichever side is not Stockfish. Stockfish judges every position.
"""

import argparse
import math
import shutil
from collections import Counter
from pathlib import Path

import chess
import chess.engine
import chess.pgn

# Win probabilities: what counts as won, and the least that a blunder loses.
WON = 0.85
BLUNDER = 0.2
ENDING_PIECES = 10
MATE = 9999


def win_chance(centipawns: int) -> float:
    """On the curve that `moveformer` learns."""
    return 1 / (1 + math.exp(-0.00368208 * centipawns))


def cause(game: chess.pgn.Game, engine: chess.engine.SimpleEngine, depth: int) -> str:
    side = "Stockfish" not in game.headers["White"]
    boards = [node.board() for node in (game, *game.mainline())]
    verdicts = [engine.analyse(board, chess.engine.Limit(depth=depth)) for board in boards[:-1]]
    scores = [verdict["score"].pov(side) for verdict in verdicts]
    chances = [win_chance(score.score(mate_score=MATE)) for score in scores]
    is_drawn = game.headers["Result"] == "1/2-1/2"
    endings = (len(board.piece_map()) <= ENDING_PIECES for board in boards)
    if is_drawn and any(ends and won > WON for ends, won in zip(endings, chances, strict=False)):
        return "a won ending not converted"

    own = [ply for ply in range(len(chances) - 1) if boards[ply].turn == side]
    worst = max(own, key=lambda ply: chances[ply] - chances[ply + 1])
    if chances[worst] - chances[worst + 1] < BLUNDER:
        return "outplayed without a blunder"
    if chances[worst] > WON and chances[worst + 1] > 0.4:
        return "a win let go"
    board, reply = boards[worst + 1], verdicts[worst + 1]["pv"][0]
    if scores[worst + 1].is_mate() or board.gives_check(reply):
        return "king safety: a check or mate allowed"
    return f"a missed reply: {'a capture' if board.is_capture(reply) else 'a quiet move'}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pgn", type=Path)
    parser.add_argument("--depth", type=int, default=9)
    parser.add_argument("--engine", default=shutil.which("stockfish") or "/usr/games/stockfish")
    args = parser.parse_args()

    causes: Counter[str] = Counter()
    with args.pgn.open() as games, chess.engine.SimpleEngine.popen_uci(args.engine) as engine:
        while game := chess.pgn.read_game(games):
            won = "0-1" if "Stockfish" in game.headers["White"] else "1-0"
            causes["won" if game.headers["Result"] == won else cause(game, engine, args.depth)] += 1
    for name, games_of_it in causes.most_common():
        print(f"{games_of_it:5} {name}")


if __name__ == "__main__":
    main()
