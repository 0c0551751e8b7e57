#!/usr/bin/env python3
"""Keep the labels in which one move holds or wins, and every other is much worse.

zstd -dc labels.jsonl.zst | python3 scripts/sharp_labels.py | chessformer tokenize - -o sharp
"""

import json
import sys

from scores import MATE, win_chance

# Win probabilities: the least of the best move, and its least lead over the next.
HOLDS = 0.45
LEAD = 0.15


def chance(line: dict[str, int]) -> float:
    return win_chance(line["cp"] if "cp" in line else MATE if line["mate"] > 0 else -MATE)


def is_sharp(label: str) -> bool:
    chances = [chance(line) for line in json.loads(label)["moves"][:2]]
    return len(chances) == 2 and chances[0] > HOLDS and chances[0] - chances[1] > LEAD


if __name__ == "__main__":
    sys.stdout.writelines(filter(is_sharp, sys.stdin))
