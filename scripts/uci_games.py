"""Plays games through `chessformer uci` on a real clock, and counts what goes wrong.

Every fifth game is against itself, for long games that run the clock down. The rest are against
Stockfish at depth 1 to 8. Each engine has one thread. A stall shows as a loss on time.
"""

import argparse
import os
import random
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chess
from chess.engine import EngineError, Limit, SimpleEngine

OPENINGS = Path(__file__).parents[1] / "assets/openings.txt"


def play(
    number: int, clock: float, increment: float, ours: SimpleEngine, rival: SimpleEngine
) -> tuple[str, float]:
    """How the game ended, and the least time that was ever left on a clock of ours."""
    board = chess.Board()
    for text in random.Random(number).choice(OPENINGS.read_text().splitlines()).split():
        board.push_uci(text)
    left, least = [clock, clock], clock
    while not (board.is_game_over() or board.is_repetition() or board.is_fifty_moves()):
        if number % 5 and board.turn == number % 2:
            move = rival.play(board, Limit(depth=number // 10 % 8 + 1), game=number).move
        else:
            limit = Limit(
                white_clock=left[1], black_clock=left[0], white_inc=increment, black_inc=increment
            )
            began = time.perf_counter()
            move = ours.play(board, limit, game=number).move
            left[board.turn] -= time.perf_counter() - began
            least = min(least, left[board.turn])
            if least < 0:
                return "lost on time", least
            left[board.turn] += increment
        if move is None or not board.is_legal(move):
            return "illegal move", least
        board.push(move)
    return "finished", least


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=500)
    parser.add_argument("--clock", type=float, default=1.0, help="seconds")
    parser.add_argument("--increment", type=float, default=0.01, help="seconds")
    parser.add_argument("--at-once", type=int, default=os.cpu_count())
    options = parser.parse_args()
    command = [os.environ.get("CHESSFORMER", "chessformer"), "uci", "--threads", "1"]
    stockfish = os.environ.get("STOCKFISH") or shutil.which("stockfish") or "/usr/games/stockfish"

    def play_share(first: int) -> list[tuple[str, float]]:
        results = []
        with SimpleEngine.popen_uci(command) as ours, SimpleEngine.popen_uci(stockfish) as rival:
            for number in range(first, options.games, options.at_once):
                try:
                    results.append(play(number, options.clock, options.increment, ours, rival))
                except EngineError as error:
                    results.append((f"engine error: {error}", options.clock))
        return results

    with ThreadPoolExecutor(options.at_once) as pool:
        results = [each for share in pool.map(play_share, range(options.at_once)) for each in share]
    endings = Counter(ending for ending, _ in results)
    print(dict(endings), f"least time left: {1000 * min(left for _, left in results):.0f} ms")
    return int(set(endings) != {"finished"})


if __name__ == "__main__":
    sys.exit(main())
