"""The program's chess, checked by an implementation that shares no code with it."""

import io

import chess
import chess.pgn
from sandbox import SandboxTest, random_games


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


class AgainstPythonChess(SandboxTest):
    def test_its_pgn_gives_us_the_same_positions_and_legal_moves(self):
        games = random_games(30)
        self.write_games("games.pgn", games)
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

    def test_an_annotated_game_keeps_its_moves_and_tags_and_marks_the_blunder(self):
        text = '[White "A \\"B\\""]\n[Result "1-0"]\n\n1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0'
        (self.folder / "game.pgn").write_text(text)
        original = chess.pgn.read_game(io.StringIO(text))
        game = chess.pgn.read_game(io.StringIO(self.run_program("analyse game.pgn").stdout))
        self.assertEqual(list(game.mainline_moves()), list(original.mainline_moves()))
        for tag in ["White", "Result"]:
            self.assertEqual(game.headers[tag], original.headers[tag])
        nodes = list(game.mainline())
        blunders = [node.san() for node in nodes if chess.pgn.NAG_BLUNDER in node.nags]
        self.assertEqual(blunders, ["Nf6"])
        self.assertEqual(nodes[5].eval().white().mate(), 1)
        self.assertLess(abs(nodes[0].eval().white().score()), 150)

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
