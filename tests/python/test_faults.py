"""What befalls a long job: being killed, Ctrl-C, a full disk, damage, and input past a limit."""

import json
import random
import resource
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import chess.pgn
from sandbox import SandboxTest, random_games

KILLS = 20
MEMORY_CAP = 1 << 30
MODEL = "--set model.width=32 --set model.layers=1"
SMALL = "--set train.batch_size=64"
TRAIN = (
    f"train-sl --config quickstart --data shards {MODEL} {SMALL} --resume "
    "--set train.steps=600 --set train.checkpoint_every=10 --set data.validation_positions=64"
)
REINFORCE = (
    f"train-rl --config rl --model start {SMALL} --resume --set rl.games=8 --set rl.max_plies=40 "
    "--set rl.match_games=8 --set rl.pool_size=2 --set train.steps=300 "
    "--set train.checkpoint_every=10"
)
ANNOTATE = "annotate games.pgn --depth 2 --limit 6000"
MATCH = "eval --player classic:depth=2 --opponent classic:depth=1,random=0.2 --games 300"


class FaultTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.write_games("games.pgn", random_games(60))
        self.chessformer("tokenize games.pgn -o shards --validation 0.1")

    def start(self, arguments, **options):
        return super().start(f"--json {arguments}", **options)

    def limited(self, arguments, limit, size, stdin=subprocess.DEVNULL):
        """What a command says as it fails under a limit."""
        # Python ignores the signal for a file that is too large, so that the write itself fails.
        options = {"preexec_fn": lambda: resource.setrlimit(limit, (size, size)), "stdin": stdin}
        process = self.start(f"--threads 2 {arguments}", restore_signals=False, **options)
        said = process.communicate()[1]
        self.assertEqual(process.returncode, 1, said)
        return said

    def contents(self, name):
        path = self.folder / name
        if path.is_file():
            return path.read_bytes()
        return {each.name: each.read_bytes() for each in path.glob("[!.]*")}

    def games(self, name):
        with (self.folder / name).open() as text:
            games = iter(lambda: chess.pgn.read_game(text), None)
            return sorted((game.headers["White"], str(game.mainline())) for game in games)


class Kills(FaultTest):
    def survive(self, command, output, result, resumes=True):
        """Kills a command again and again, until it has been done once for each time it ended."""
        started = time.perf_counter()
        expected = self.chessformer(f"{command} whole{output}")[0]
        whole = time.perf_counter() - started
        started = time.perf_counter()
        self.run_program(f"{command} whole{output}")
        # A job that resumes is given about its start and a tenth of its work.
        longest = min(whole, time.perf_counter() - started + whole / 8) if resumes else whole
        rng, kills, round_ = random.Random(0), 0, 0
        while kills < KILLS:
            name = f"killed-{round_}{output}"
            process = self.start(f"{command} {name}")
            time.sleep(rng.uniform(0, longest))
            process.kill()
            said = process.communicate()[1]
            self.assertIn(process.returncode, (0, -signal.SIGKILL), said)
            kills += process.returncode != 0
            if process.returncode == 0 or kills == KILLS:
                report = self.chessformer(f"{command} {name}")[0]
                self.assertTrue(result(name) == result(f"whole{output}"), f"after {kills} kills")
                round_ += 1
        return expected, report

    def weights(self, run):
        return [self.contents(f"{run}/{checkpoint}") for checkpoint in ("latest", "best")]

    def test_annotate(self):
        for ending in (".jsonl", ".jsonl.zst"):
            self.survive(f"{ANNOTATE} -o", ending, self.contents)

    def test_annotate_of_self_play(self):
        self.chessformer(f"{TRAIN} --set train.steps=20 -o start")
        command = (
            "annotate --self-play 40 --player model:start,temperature=1 --depth 2 --limit 3000"
        )
        self.survive(f"{command} -o", ".jsonl.zst", self.contents)

    def test_tokenize(self):
        (self.folder / "many.pgn").write_bytes((self.contents("games.pgn") + b"\n\n") * 150)
        self.survive("tokenize many.pgn --overwrite -o", "", self.contents, resumes=False)

    def test_train_sl(self):
        self.survive(f"{TRAIN} -o", "", self.weights)

    def test_train_rl(self):
        self.chessformer(f"{TRAIN} --set train.steps=20 -o start")
        self.survive(f"{REINFORCE} -o", "", self.weights)

    def test_a_match(self):
        expected, report = self.survive(f"{MATCH} --resume --pgn", ".pgn", self.games)
        self.assertEqual(report, expected)

    def test_learn(self):
        rng, learned = random.Random(0), [0]
        for _ in range(KILLS):
            process = self.start("learn 100000 --level easy --learning learning.json")
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            said = process.communicate()[1]
            self.assertEqual(process.returncode, -signal.SIGKILL, said)
            if (self.folder / "learning.json").exists():
                learned.append(json.loads(self.contents("learning.json"))["games"])
        after = self.chessformer("learn 1 --level easy --learning learning.json")[0]
        self.assertEqual(learned, sorted(learned))
        self.assertEqual(after["games_learned"], learned[-1] + 1)


def is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Signals(FaultTest):
    def test_no_engine_is_left_behind(self):
        match = "eval --opponent stockfish:depth=1 --games 100000 --pgn"
        for command in ("annotate --self-play 100000 -o", match):
            for stop, code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
                output = self.folder / f"{command.split()[0]}-{stop.name}"
                process = self.start(f"{command} {output.name}")
                self.addCleanup(process.kill)
                self.wait_until(lambda file=output: file.exists() and file.stat().st_size)
                engines = subprocess.check_output(["pgrep", "-P", str(process.pid)], text=True)
                process.send_signal(stop)
                report = process.communicate()[0]
                self.assertEqual(process.returncode, code)
                self.wait_until(lambda left=engines: not any(map(is_running, left.split())))
                if stop == signal.SIGINT and command == match:
                    self.assertEqual(json.loads(report)["games"], len(self.games(output.name)))
                elif stop == signal.SIGINT:
                    labels = output.read_text().count("\n")
                    self.assertEqual(json.loads(report)["positions"], labels)

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_a_closed_pipe_is_no_error_and_loses_no_file(self):
        self.chessformer(f"{ANNOTATE} -o labels.jsonl".replace("6000", "50"))
        for command in (
            "eval --player random --opponent random --games 2 --plot plot.svg",
            "tokenize games.pgn -o piped",
            "encode labels.jsonl",
            "analyse labels.jsonl",
            "completions bash",
            "--help",
        ):
            options = "" if "completions" in command else "--json"
            process = SandboxTest.start(self, f"{options} {command}", stderr=subprocess.STDOUT)
            process.stdout.close()
            self.assertEqual(process.wait(), 0, command)
        self.assertIn(b"<svg", self.contents("plot.svg"))
        self.assertIn("dataset.json", self.contents("piped"))


class FullDisk(FaultTest):
    def fill(self, arguments, room):
        self.assertIn("cannot write", self.limited(arguments, resource.RLIMIT_FSIZE, room))

    def test_labels_and_games_go_on_from_what_was_written(self):
        for command, ending, read in (
            (f"{ANNOTATE} -o".replace("6000", "1500"), "jsonl", self.contents),
            (f"{ANNOTATE} -o".replace("6000", "1500"), "zst", self.contents),
            (f"{MATCH} --resume --pgn", "pgn", self.games),
        ):
            self.chessformer(f"{command} whole.{ending}")
            self.fill(f"{command} full.{ending}", 40_000)
            self.assertGreater(len(self.contents(f"full.{ending}")), 20_000)
            self.chessformer(f"{command} full.{ending}")
            self.assertTrue(read(f"full.{ending}") == read(f"whole.{ending}"), ending)

    def test_earlier_shards_and_checkpoints_stay_whole(self):
        self.chessformer(f"{TRAIN} --set train.steps=10 -o run")
        self.chessformer("learn 3 --level easy --learning learning.json")
        for command, kept in (
            ("tokenize games.pgn -o shards --overwrite", "shards"),
            (f"{TRAIN} -o run", "run/state.safetensors"),
            (f"{TRAIN} -o run", "run/latest"),
            ("learn 3 --level easy --learning learning.json", "learning.json"),
        ):
            before = self.contents(kept)
            self.fill(command, 100)
            self.assertTrue(self.contents(kept) == before, kept)


class Damage(FaultTest):
    def test_a_cut_or_altered_file_is_named_and_left_as_it_is(self):
        self.chessformer(f"{TRAIN} --set train.steps=10 -o run")
        rng = random.Random(0)
        for path, command in (
            (self.folder / "run/state.safetensors", f"{TRAIN} -o run"),
            (self.folder / "run/best/model.safetensors", "eval --model run --opponent random"),
            (next(self.folder.glob("shards/train-*")), f"{TRAIN} -o other"),
        ):
            whole = path.read_bytes()
            places = [rng.randrange(len(whole) // 8, len(whole)) for _ in range(10)]
            # A digit of the step, too.
            places += [whole.find(b'step\\":') + 7] if path.stem == "state" else []
            for at in places:
                for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]):
                    path.write_bytes(damaged)
                    self.assertRegex(self.refusal(command), f"{Path(path).name}.*damaged")
                    self.assertTrue(path.read_bytes() == damaged)
            path.write_bytes(whole)


class Limits(FaultTest):
    def refuse(self, arguments, complaint, **options):
        self.assertIn(
            complaint, self.limited(arguments, resource.RLIMIT_DATA, MEMORY_CAP, **options)
        )

    def test_an_endless_line_or_game(self):
        for command in ("tokenize - -o endless", "analyse"):
            with open("/dev/zero") as zeros:
                self.refuse(command, "a line is longer than 16 MB", stdin=zeros)
        (self.folder / "long.pgn").write_text("1. e4 {\n" + "and so on and so on\n" * 1_000_000)
        self.refuse("tokenize long.pgn -o long", "a game is longer than 16 MB")

    def test_variations_may_be_as_deep_as_a_game_is_long(self):
        (self.folder / "deep.pgn").write_text(f"1. e4 {'(1. d4 ' * 10**6}{')' * 10**6} e5 *")
        self.assertEqual(self.chessformer("tokenize deep.pgn -o deep")[0]["positions"], 2)

    def test_a_zip_that_expands_too_far(self):
        (self.folder / "model").mkdir()
        (self.folder / "model/config.json").write_text("{}")
        with zipfile.ZipFile(self.folder / "model/model.pt", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("games.pgn", "1. e4 *\n" + (" " * 999 + "\n") * 100_000)
        self.refuse("tokenize model/model.pt -o unzipped", "more than 200 times its size")
        self.refuse("analyse --model model", "more than 200 times its size")

    def test_a_model_that_is_too_large(self):
        self.refuse(f"{TRAIN} --set model.width=65536 -o run", "the limit is 2,000,000,000")
        self.refuse(f"{TRAIN} --set model.layers=10000000000 -o run", "must be from 0 to 256")
