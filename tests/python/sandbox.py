"""A temporary folder to run the program in."""

import json
import os
import random
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import chess
import chess.pgn

PROGRAM = os.environ["CHESSFORMER"]
ROOT = Path(__file__).parents[2]


def random_game(rng):
    board = chess.Board()
    while not board.is_game_over() and board.ply() < 160:
        moves = list(board.legal_moves)
        # Castling, en passant and promotion would otherwise hardly ever come up.
        rare = [m for m in moves if board.is_castling(m) or board.is_en_passant(m) or m.promotion]
        board.push(rng.choice(rare if rare and rng.random() < 0.5 else moves))
    return chess.pgn.Game.from_board(board)


def random_games(count):
    rng = random.Random(1)
    return [random_game(rng) for _ in range(count)]


class SandboxTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        # Without the caller's proxy, token, caches and learning file.
        kept = {name: os.environ[name] for name in ("PATH", "STOCKFISH") if name in os.environ}
        self.environment = kept | {"HOME": folder.name}

    def run_program(self, arguments):
        command = [PROGRAM, *arguments.split()]
        options = {"text": True, "capture_output": True, "input": "", "timeout": 600}
        return subprocess.run(command, cwd=self.folder, env=self.environment, **options)

    def start(self, arguments, **options):
        return subprocess.Popen(
            [PROGRAM, *arguments.split()],
            cwd=self.folder,
            env=self.environment,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def wait_for(self, name, text=""):
        """Returns once the file is there and holds the text."""
        path, deadline = self.folder / name, time.monotonic() + 120
        while not (path.exists() and text in path.read_text(errors="replace")):
            self.assertLess(time.monotonic(), deadline, f"{name} never came")
            time.sleep(0.005)

    def write_engine(self, name, on_go, options=""):
        """A shell script that speaks UCI, and notes its arguments and what it hears in `heard`."""
        cases = f"uci) {options} echo uciok;; isready) echo readyok;; go*) {on_go};;"
        (self.folder / name).write_text(
            f'#!/bin/sh\necho "$@" >> heard\n'
            f'while read -r line; do echo "$line" >> heard; case $line in {cases} esac; done\n'
        )
        (self.folder / name).chmod(0o755)

    def chessformer(self, arguments):
        """The lines of JSON from a command that must succeed."""
        ended = self.run_program(f"--json {arguments}")
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return [json.loads(line) for line in ended.stdout.splitlines()]

    def refusal(self, arguments):
        """All that a command prints, which must fail."""
        ended = self.run_program(arguments)
        self.assertEqual(ended.returncode, 1, ended.stderr)
        return ended.stdout + ended.stderr

    def serve(self, *options):
        """Starts the web server on a free port, and returns it with its address."""
        command = [PROGRAM, "serve", "--json", *options]
        environment = self.environment | {"PORT": "0", "CHESSFORMER_LEARNING": "learning.json"}
        server = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        return server, json.loads(server.stdout.readline())["url"]

    def train(self, run, steps):
        """A run of a few steps, on random games."""
        if not (self.folder / "shards").exists():
            self.write_games("games.pgn", random_games(10))
            self.chessformer("tokenize games.pgn -o shards --validation 0.3")
        self.chessformer(
            f"train-sl --config quickstart --data shards -o {run} --resume --set model.layers=0 "
            f"--set train.batch_size=16 --set train.checkpoint_every=5 --set train.steps={steps}"
        )

    def write_games(self, name, games):
        (self.folder / name).write_text("\n\n".join(map(str, games)))

    def shards_of(self, inputs):
        """The sizes and checksums of the shards that `tokenize` makes."""
        self.chessformer(f"tokenize {inputs} -o shards --overwrite --validation 0")
        return json.loads((self.folder / "shards/dataset.json").read_text())["train"]
