"""What `eval` may and may not conclude from games."""

import json
import re
import shutil
import signal
import subprocess
import sys

import chess.pgn
from sandbox import PROGRAM, ROOT, SandboxTest

STORED = ROOT / "tests/stored/1"


class Ratings(SandboxTest):
    def games(self, name):
        with (self.folder / name).open() as text:
            return list(iter(lambda: chess.pgn.read_game(text), None))

    def peak_megabytes(self, arguments):
        # A child's peak starts at its parent's size, so a small process is put between.
        code = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, "-c", code, PROGRAM, "--threads", "2", *arguments.split()]
        return int(subprocess.check_output(command, cwd=self.folder, env=self.environment)) / 1024

    def test_the_interval_has_the_ladders_error_and_games_are_paired(self):
        [report] = self.chessformer(
            "eval --player stockfish:depth=1,random=0.5 --games 8 "
            "--opponent stockfish:skill=0,random=0.85"
        )
        [played] = report["matches"]
        self.assertEqual(sum(played["pairs"]), 4)
        self.assertLess(
            report["elo_low"], played["opponent_elo"] + played["difference"]["elo_low"] - 30
        )

    def test_games_cut_short_give_no_rating(self):
        match = "eval --player random --max-plies 8 --opponent stockfish:skill=10"
        [report] = self.chessformer(match)
        self.assertEqual([report["elo"], report["elo_low"], report["elo_high"]], [None] * 3)
        self.assertEqual(report["matches"][0]["cut_short"], 100)
        [table] = self.chessformer("eval tournament random stockfish:skill=10 --max-plies 8")
        self.assertIn(None, [row["elo"] for row in table["standings"]])

    def test_a_stopped_match_counts_its_first_games_and_says_so(self):
        match = "eval --player classic:depth=1,random=0.3 --opponent random"
        with self.start(f"--json {match} --games 100000 --pgn a.pgn") as process:
            self.wait_for("a.pgn", '[Round "100"]')
            process.send_signal(signal.SIGINT)
            stopped = json.loads(process.communicate()[0])
        [whole] = self.chessformer(f"{match} --games {stopped['games']}")
        self.assertEqual(stopped["matches"], whole["matches"])
        self.assertEqual([stopped["partial"], whole["partial"]], [True, False])

    def test_an_engine_that_always_crashes_is_an_error(self):
        self.write_engine("crash", "exit")
        (self.folder / "p.csv").write_text(
            "PuzzleId,FEN,Moves\na,7k/p5pp/8/8/8/8/8/1RR4K b - - 0 1,a7a6 b1b8\n"
        )
        for arguments in [
            "--opponent uci:./crash --games 10",
            "--player uci:./crash --opponent random --games 2",
            "puzzles p.csv --player uci:./crash",
        ]:
            with self.subTest(arguments):
                self.assertIn("fails", self.refusal(f"eval {arguments}"))

    def test_stockfishs_own_elo_gives_only_a_difference(self):
        [report] = self.chessformer("eval --player random --opponent stockfish:elo=2300 --games 1")
        self.assertTrue(report["relative"])

    def test_a_resume_with_other_weights_is_refused(self):
        shutil.copytree(STORED / "cnn", self.folder / "net")
        match = "eval --model net --opponent random --games 2 --pgn games.pgn --resume"
        self.assertEqual(self.chessformer(match), self.chessformer(match))
        shutil.copytree(STORED / "resnet", self.folder / "net", dirs_exist_ok=True)
        self.assertIn("other weights", self.refusal(match))

    def test_options_and_a_name_give_one_player(self):
        for options in ["--level hard --depth 3", "--nodes 5", "--level max --search beam"]:
            name = "model:" + ",".join(map("=".join, re.findall(r"--(\w+) (\w+)", options)))
            match = f"eval {options} --opponent {name} --games 1 --max-plies 2"
            [played] = self.chessformer(match)[0]["matches"]
            self.assertEqual(played["player"], played["opponent"])
            self.assertNotIn("one pass", played["player"])

    def test_memory_is_bounded(self):
        match = "eval --player random --opponent"
        self.assertLess(self.peak_megabytes(f"{match} random --games 8000"), 200)
        self.write_engine("flood", f"exec yes info string {'x' * 1000}")
        self.assertLess(self.peak_megabytes(f"{match} uci:./flood --games 1"), 200)
        self.write_engine("counted", "echo bestmove 0000")
        (self.folder / "heard").unlink()
        self.chessformer(f"--threads 2 {match} uci:./counted --games 12 --max-plies 30")
        self.assertEqual((self.folder / "heard").read_text().split().count("uci"), 2)

    def test_a_slow_engine_loses_on_time_and_hears_its_clock(self):
        self.write_engine("slow", "sleep 0.5; echo bestmove 0000")
        for clock, words in [("--tc 0.3+0.01", "winc 10 binc 10"), ("--movetime 0.2", "time 200")]:
            match = f"eval --player uci:./slow --opponent random --games 1 {clock} --pgn t.pgn"
            [report] = self.chessformer(match)
            self.assertEqual([report["losses"], report["matches"][0]["losses_on_time"]], [1, 1])
            self.assertIn(words, (self.folder / "heard").read_text())
            self.assertEqual(self.chessformer(f"{match} --resume"), [report])
        tags = [game.headers["TimeControl"] for game in self.games("t.pgn")]
        self.assertEqual(tags, ["0.3+0.01", "0.2/move"])

    def test_on_a_clock_a_network_searches_and_a_rung_has_no_rating(self):
        match = "eval --opponent stockfish:skill=0 --tc 5 --games 1 --max-plies 12"
        [report] = self.chessformer(match)
        self.assertEqual([report["player"], report["relative"]], ["builtin (mcts)", True])

    def test_an_engine_gets_its_arguments_and_options(self):
        declared = "echo option name WeightsFile type string default x;"
        self.write_engine("lc0", "echo bestmove 0000", declared)
        match = "eval --games 1 --max-plies 12 --opponent uci:./lc0"
        [report] = self.chessformer(f"{match},arg=--backend=blas,option.WeightsFile=Net.pb")
        heard = (self.folder / "heard").read_text().splitlines()
        self.assertEqual(heard[0], "--backend=blas")
        self.assertIn("setoption name WeightsFile value Net.pb", heard)
        self.assertIn("Net.pb", report["matches"][0]["opponent"])
        self.assertIn("has no option", self.refusal(f"{match},option.Other=1"))

    def test_there_are_rungs_above_level_10_and_a_folder_is_a_player(self):
        match = f"eval --player {STORED}/run --opponent stockfish:nodes=16000 --games 1"
        self.assertIn("Rating below", text := self.run_program(match).stdout)
        self.assertIn("from 1 game.", text)

    def test_several_models_make_one_table(self):
        test, models = f"eval positions {STORED}/labels.jsonl", ["builtin", STORED / "run"]
        both = " ".join(f"--model {model}" for model in models)
        alone = [self.chessformer(f"{test} --model {model}")[0] for model in models]
        self.assertEqual(self.chessformer(f"{test} {both}"), [{"players": alone}])
        rows = self.run_program(f"{test} {both}").stdout.splitlines()[1:3]
        self.assertEqual([row.count("±") >= 3 for row in rows], [True, True])
