"""A chess player made from a name, over the chessformer binary: a FEN in, a UCI move out.

python3 examples/player.py 'FEN'
"""

import json
import os
import subprocess
import sys


class Player:
    """`options` are those of `chessformer analyse`, such as model="hf:OWNER/NAME" or nodes=200."""

    def __init__(self, name: str, search: str = "mcts", **options: object) -> None:
        self.name = name
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        program = os.environ.get("CHESSFORMER", "chessformer")
        # One process serves every move, and ends when its input closes.
        self._process = subprocess.Popen(
            [program, "analyse", "--json", f"--search={search}", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def get_move(self, fen: str) -> str | None:
        """A legal move, or None in checkmate and stalemate."""
        assert self._process.stdin and self._process.stdout
        print(" ".join(fen.split()) or "?", file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError("chessformer has stopped")
        answer = json.loads(line)
        if "error" in answer:
            raise ValueError(answer["error"])
        move: str | None = answer["move"]
        return move

    def close(self) -> None:
        self._process.communicate()


if __name__ == "__main__":
    print(Player("chessformer").get_move(" ".join(sys.argv[1:])))
