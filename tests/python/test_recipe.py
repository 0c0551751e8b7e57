"""The scripts that make the built-in model's further training data."""

import json
import subprocess
import sys

import chess
from sandbox import ROOT, SandboxTest

FORK = "r3k2r/pp3ppp/2p5/3N4/8/8/PP3PPP/R3K2R w KQkq - 0 15"


def run_script(name, labels):
    text = "".join(json.dumps(label) + "\n" for label in labels)
    command = [sys.executable, ROOT / "scripts" / name]
    return subprocess.check_output(command, input=text, text=True).splitlines()


class Recipe(SandboxTest):
    def test_a_variant_is_legal_and_keeps_the_material_and_the_solver(self):
        (self.folder / "fork.fen").write_text(FORK)
        self.chessformer("annotate fork.fen -o fork.jsonl")
        label, puzzle = json.loads((self.folder / "fork.jsonl").read_text()), chess.Board(FORK)
        fens = run_script("vary_puzzles.py", [label] * 50)
        self.assertGreater(len(set(fens)), 50)
        for board in map(chess.Board, fens):
            self.assertTrue(board.is_valid())
            self.assertNotEqual(board.board_fen(), puzzle.board_fen())
            self.assertCountEqual(board.piece_map().values(), puzzle.piece_map().values())
            self.assertEqual(board.piece_at(chess.D5), puzzle.piece_at(chess.D5))
        self.assertEqual(run_script("vary_puzzles.py", [label | {"moves": []}]), [])
