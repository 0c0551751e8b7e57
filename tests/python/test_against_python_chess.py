"""The program's chess, checked by an implementation that shares no code with it."""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

import chess
import chess.pgn


def random_game(rng):
    board = chess.Board()
    while not board.is_game_over() and board.ply() < 160:
        moves = list(board.legal_moves)
        # Castling, en passant and promotion would otherwise hardly ever come up.
        rare = [m for m in moves if board.is_castling(m) or board.is_en_passant(m) or m.promotion]
        board.push(rng.choice(rare if rare and rng.random() < 0.5 else moves))
    return chess.pgn.Game.from_board(board)


def ending_by_the_rules(board):
    if board.is_checkmate():
        return "checkmate"
    if board.is_stalemate():
        return "stalemate"
    if board.is_insufficient_material():
        return "insufficient material"
    if board.is_repetition(3):
        return "threefold repetition"
    return "the fifty-move rule" if board.halfmove_clock >= 100 else None


class AgainstPythonChess(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def chessformer(self, arguments):
        command = [os.environ["CHESSFORMER"], "--json", *arguments.split()]
        output = subprocess.check_output(command, cwd=self.folder, text=True)
        return [json.loads(line) for line in output.splitlines()]

    def test_its_pgn_gives_us_the_same_positions_and_legal_moves(self):
        rng = random.Random(1)
        games = [random_game(rng) for _ in range(30)]
        (self.folder / "games.pgn").write_text("\n\n".join(map(str, games)))
        expected = []
        for game in games:
            board = game.board()
            for move in [*game.mainline_moves(), chess.Move.null()]:
                expected.append((board.fen(), {legal.uci() for legal in board.legal_moves}))
                board.push(move)
        found = [
            (line["fen"], set(line["policy"])) for line in self.chessformer("analyse games.pgn")
        ]
        self.assertEqual(found, expected)

    def test_our_games_are_legal_and_end_exactly_when_the_rules_say(self):
        [report] = self.chessformer(
            "eval --temperature 50 --opponent random --games 300 --pgn out.pgn"
        )
        endings, wins = set(), 0
        with (self.folder / "out.pgn").open() as file:
            while game := chess.pgn.read_game(file):
                self.assertEqual(game.errors, [])
                board = game.board()
                for move in game.mainline_moves():
                    self.assertIsNone(ending_by_the_rules(board))
                    board.push(move)
                ending = ending_by_the_rules(board)
                self.assertIn(ending, " ".join(game.end().comments))
                result = board.result() if ending == "checkmate" else "1/2-1/2"
                self.assertEqual(game.headers["Result"], result)
                wins += result == ("0-1" if game.headers["White"] == "random" else "1-0")
                endings.add(ending)
        self.assertGreaterEqual(len(endings), 4)
        self.assertEqual(report["wins"], wins)
