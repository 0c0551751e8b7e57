"""Stockfish's scores as probabilities, on the curve that `moveformer` learns."""

import math

MATE = 9999


def win_chance(centipawns: int) -> float:
    return 1 / (1 + math.exp(-0.00368208 * centipawns))
