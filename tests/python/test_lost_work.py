"""No command destroys an input, and no way of ending one loses what it has made."""

import io
import resource
import signal
import subprocess

import chess.pgn
import pyarrow
from sandbox import SandboxTest, random_games


class LostWork(SandboxTest):
    def setUp(self):
        super().setUp()
        self.write_games("games.pgn", random_games(20))

    def test_an_output_is_never_an_input(self):
        packed = pyarrow.compress((self.folder / "games.pgn").read_bytes(), "zstd", asbytes=True)
        (self.folder / "cut.zst").write_bytes(packed[:3000])
        (self.folder / "link.zst").hardlink_to(self.folder / "cut.zst")
        (self.folder / "book.svg").write_text("7k/8/8/8/8/8/PPP5/RK6 w - -")
        (self.folder / "book.pgn").write_text('[Event "?"]\n\n1. e4 *\n')
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        for arguments, complaint in [
            ("annotate cut.zst -o cut.zst", "also an input"),
            ("annotate cut.zst -o link.zst", "also an input"),
            ("annotate --self-play 1 --from cut.zst -o ./cut.zst", "also an input"),
            ("annotate games.pgn -o cut.zst --limit 1", "holds no label"),
            ("eval --opponent random --games 2 --book book.pgn --pgn book.pgn", "also an input"),
            ("eval --opponent random --games 2 --book book.svg --plot book.svg", "also an input"),
        ]:
            with self.subTest(arguments):
                self.assertIn(complaint, self.refusal(arguments))
                self.assertEqual({path: path.read_bytes() for path in before}, before)

    def test_a_game_is_in_its_file_however_play_ends(self):
        (self.folder / "mine.pgn").write_text('[Event "Earlier"]\n\n1. d4 *\n')
        with self.start("play --level easy --pgn mine.pgn", stdin=subprocess.PIPE) as process:
            print("a3\nundo\nNf3\nNg1\nhelp", file=process.stdin, flush=True)
            next(line for line in process.stdout if "Moves are SAN" in line)
            process.kill()
        text = io.StringIO((self.folder / "mine.pgn").read_text())
        games = iter(lambda: chess.pgn.read_game(text), None)
        whites = [[move.uci() for move in game.mainline_moves()][::2] for game in games]
        self.assertEqual(whites, [["d2d4"], ["g1f3", "f3g1"]])

    def test_play_names_the_player(self):
        with self.start("play --pgn mine.pgn --name Me", stdin=subprocess.PIPE) as process:
            process.communicate("resign\n")
        self.assertIn('[White "Me"]', (self.folder / "mine.pgn").read_text())

    def test_sigterm_and_sighup_save_a_run_unless_it_is_under_nohup(self):
        self.train("small", 5)
        train = "--json train-sl --config small/run.toml --set train.steps=10000000 -o"
        for sent in [signal.SIGTERM, signal.SIGHUP]:
            options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
            with self.subTest(sent.name), self.start(f"{train} {sent.name}", **options) as process:
                self.wait_for(f"{sent.name}/run.toml")
                process.send_signal(sent)
                self.assertIn("Stopped and saved", process.communicate()[1])
        options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
        with self.start(f"{train} nohup --set train.steps=200", **options) as process:
            self.wait_for("nohup/run.toml")
            process.send_signal(signal.SIGHUP)
            self.assertIn('"steps":200', process.communicate()[0])

    def test_a_new_run_overwrites_no_config(self):
        self.train("run", 5)
        (self.folder / "exp").mkdir()
        config = "# Mine\n" + (self.folder / "run/run.toml").read_text()
        (self.folder / "exp/run.toml").write_text(config)
        for option in ["", "--resume"]:
            complaint = self.refusal(f"train-sl --config exp/run.toml -o exp {option}")
            self.assertIn("would overwrite", complaint)
        self.assertEqual((self.folder / "exp/run.toml").read_text(), config)

    def test_a_part_resumes_only_as_that_part(self):
        annotate = "annotate games.pgn -o labels.jsonl --depth 1"
        self.chessformer(f"{annotate} --part 1/32 --limit 2")
        for part in ["--part 1/2", "--part 2/32", ""]:
            self.assertIn("--part 1/32", self.refusal(f"{annotate} {part} --limit 4"))
        self.chessformer(f"{annotate} --part 1/32 --limit 4")

    def test_more_workers_than_fit_are_an_error(self):
        self.write_engine("engine", "exit")
        limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)}
        annotate = "annotate games.pgn -o out.jsonl --engine ./engine --lines 1 --threads 2"
        with self.start(f"{annotate} --workers 1024", **limit) as process:
            self.assertIn("try fewer --workers", process.communicate()[1])
        self.assertEqual(process.returncode, 1)
