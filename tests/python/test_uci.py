"""`chessformer uci` with python-chess as its client, and the Python example."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import chess
import chess.engine
import chess.syzygy
from chess.engine import Limit, Mate
from sandbox import PROGRAM, ROOT, SandboxTest, random_games

MATE_IN_ONE = "6k1/5ppp/8/8/8/8/8/R5K1 w - - 0 1"
MATE_IN_TWO = "r5k1/5ppp/8/8/8/8/4RPPP/4R1K1 w - - 0 1"


class Uci(SandboxTest):
    def engine(self, *options):
        engine = chess.engine.SimpleEngine.popen_uci([PROGRAM, "uci", *options], timeout=60)
        self.addCleanup(engine.quit)
        return engine

    def converse(self, *steps):
        """Sends each line, and after each reads up to the reply that is named with it."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        heard = []
        with subprocess.Popen([PROGRAM, "uci"], **pipes) as process:
            for said, awaited in steps:
                print(said, file=process.stdin, flush=True)
                while awaited and not (line := process.stdout.readline()).startswith(awaited):
                    self.assertTrue(line, f"no {awaited}")
                    heard.append(line.strip())
                heard += [line.strip()] if awaited else []
            heard += process.communicate(timeout=60)[0].splitlines()
        self.assertEqual(process.returncode, 0)
        return heard

    def test_with_no_arguments_it_is_an_engine(self):
        with chess.engine.SimpleEngine.popen_uci(PROGRAM, timeout=60) as engine:
            self.assertIn("chessformer", engine.id["name"])

    def test_a_guis_depth_or_mate_is_not_searched_to_the_end(self):
        # Were it not cut short, each would go on until the hash is full: here for hours.
        for go in ["go depth 24", "go mate 2"]:
            said = f"setoption name Hash value 4096\n{go}\n"
            heard = subprocess.check_output([PROGRAM, "uci"], input=said, text=True, timeout=60)
            self.assertIn("bestmove", heard)

    def test_rook_against_rook_is_a_likely_draw(self):
        engine = self.engine()
        engine.configure({"UCI_ShowWDL": True})
        info = engine.analyse(chess.Board("8/8/4kr2/8/8/2RK4/8/8 w - - 0 1"), Limit(nodes=50))
        self.assertGreater(info["wdl"].white().draws, 600)

    def test_a_temperature_varies_the_moves(self):
        engine, counts = self.engine("--search", "none"), []
        for temperature in ["0", "3"]:
            engine.configure({"Temperature": temperature})
            plays = (engine.play(chess.Board(), Limit(nodes=1), game=n) for n in range(20))
            counts.append(len({played.move for played in plays}))
        self.assertTrue(counts[0] == 1 < counts[1], counts)

    def test_the_precision_follows_the_search(self):
        def scores(engine):
            boards = (game.end().parent.board() for game in random_games(8))
            return [engine.analyse(board, Limit(nodes=1), multipv=9) for board in boards]

        switched = self.engine()
        switched.configure({"Search": "none"})
        found, expected = (
            [(line["pv"], line["score"]) for lines in scores(engine) for line in lines]
            for engine in [switched, self.engine("--search", "none")]
        )
        self.assertEqual(found, expected)

    def test_real_syzygy_tables_are_used_with_or_without_distances(self):
        tables = Path(os.environ["SYZYGY"])
        fens = ["8/8/8/1k6/8/8/K5P1/8 w", "8/8/8/8/1k6/8/3KP3/8 w", "8/8/8/3k4/8/8/4P3/4K3 b"]
        with chess.syzygy.open_tablebase(tables) as judge:
            for pattern in ["*.rtbw", "*.rtbz"]:
                for file in tables.glob(pattern):
                    shutil.copy(file, self.folder)
                engine = self.engine("--model", str(ROOT / "tests/stored/1/cnn"))
                engine.configure({"SyzygyPath": str(self.folder)})
                for fen in fens:
                    before = chess.Board(fen)
                    played = engine.play(before, Limit(nodes=2), info=chess.engine.INFO_ALL)
                    after = before.copy()
                    after.push(played.move)
                    self.assertEqual(played.info["tbhits"], 1)
                    self.assertEqual(judge.probe_wdl(before), -judge.probe_wdl(after))

    def test_it_takes_lichess_bots_options_and_plays_a_game_while_pondering(self):
        engine, board = self.engine(), chess.Board()
        options = {"Move Overhead": 100, "Threads": 4, "Hash": 512, "UCI_ShowWDL": True}
        engine.configure(options | {"SyzygyPath": "./syzygy/"})
        clock = Limit(white_clock=0.6, black_clock=0.6, white_inc=0.001, black_inc=0.001)
        while board.ply() < 30 and not board.is_game_over():
            played = engine.play(board, clock, ponder=True, info=chess.engine.INFO_ALL)
            self.assertEqual(played.info["pv"][0], played.move)
            self.assertEqual(played.info["wdl"].relative.total(), 1000)
            board.push(played.move)
            # Every other guess is right.
            if played.ponder and board.ply() % 4 < 2:
                board.push(played.ponder)

    def test_every_search_keeps_to_its_limits_and_gives_legal_lines(self):
        engine, board = self.engine(), chess.Board()
        allowed = [chess.Move.from_uci(text) for text in ["a2a3", "h2h4"]]
        for search in engine.options["Search"].var:
            engine.configure({"Search": search})
            lines = engine.analyse(board, Limit(nodes=300), multipv=3)
            self.assertEqual(len({line["pv"][0] for line in lines}), 3, search)
            self.assertLessEqual(lines[0]["nodes"], 300)
            self.assertLess(abs(lines[0]["score"].white().score()), 200)
            self.assertIn(engine.play(board, Limit(depth=2), root_moves=allowed).move, allowed)
            for limit in [Limit(time=0.02), Limit(white_clock=0, black_clock=0), Limit(nodes=1)]:
                self.assertIn(engine.play(board, limit).move, board.legal_moves)

    def test_mates_are_announced_with_their_lines(self):
        engine = self.engine()
        for search in ["mcts", "negamax"]:
            engine.configure({"Search": search})
            board = chess.Board(MATE_IN_TWO)
            for expected in [Mate(2), Mate(-1), Mate(1)]:
                info = engine.analyse(board, Limit(nodes=2000))
                self.assertEqual(info["score"].relative, expected, search)
                self.assertTrue(board.variation_san(info["pv"]).endswith("#"))
                board.push(info["pv"][0])

    def test_an_endless_search_reports_until_it_is_stopped(self):
        with self.engine().analysis(chess.Board()) as analysis:
            depths = [next(analysis)["depth"] for _ in range(2)]
        self.assertLess(*depths)

    def test_it_holds_its_move_back_until_stop_or_ponderhit(self):
        heard = self.converse(
            (f"position fen {MATE_IN_ONE}\ngo infinite", "info"),
            ("isready", "readyok"),
            ("stop", "bestmove"),
            ("go ponder wtime 1000 btime 1000", "info"),
            ("isready", "readyok"),
            ("ponderhit", "bestmove"),
            ("stop\nisready", "readyok"),
        )
        said = [line for line in heard if not line.startswith("info")]
        self.assertEqual(said, ["readyok", "bestmove a1a8"] * 2 + ["readyok"])

    def test_commands_sent_all_at_once_and_bad_ones_are_each_answered(self):
        script = [
            "go infinite\nstop\ngo infinite\nstop\ngo nodes 5",
            "position fen R5k1/5ppp/8/8/8/8/8/6K1 b - - 1 1\ngo depth 1",
            "position startpos moves e2e5\ngo depth 1",
            "setoption name Hash value many\nfrobnicate\nposition startpos\ngo wtime -40 btime x",
            "go infinite",
        ]
        heard = self.converse(("\n".join(script), None))
        answers = [line.split()[1] for line in heard if line.startswith("bestmove")]
        self.assertEqual([move == "0000" for move in answers], [0, 0, 0, 1, 1, 0, 0])
        for complaint in ['"e2e5" is not a legal move', "Hash takes a number", "frobnicate"]:
            self.assertIn(complaint, "\n".join(heard))

    def test_it_uses_the_time_that_it_is_given(self):
        engine, began = self.engine(), time.monotonic()
        engine.play(chess.Board(), Limit(time=0.3))
        self.assertGreater(time.monotonic() - began, 0.2)

    def test_the_python_example_answers(self):
        command = [sys.executable, ROOT / "examples/player.py", MATE_IN_TWO]
        self.assertEqual(subprocess.check_output(command, text=True), "e2e8\n")
