"""Runs that start from a model, and resumes with other settings."""

import json
import subprocess
import tomllib

from sandbox import ROOT, SandboxTest, random_games

START = ROOT / "tests/stored/1/run"
TINY = "--config quickstart --set model.layers=0 --set model.width=16 --data shards"


class FineTuning(SandboxTest):
    def setUp(self):
        super().setUp()
        self.write_games("games.pgn", random_games(30))
        [self.packed] = self.chessformer("tokenize games.pgn -o shards")

    def records(self, run):
        return list(map(json.loads, (self.folder / run / "metrics.jsonl").read_text().splitlines()))

    def test_few_games_hold_out_enough_and_whole(self):
        self.assertGreater(self.packed["validation"], 300)
        moves = sum(len(list(game.mainline_moves())) for game in random_games(30))
        self.assertEqual(self.packed["train"] + self.packed["validation"], moves)

    def test_it_needs_no_config_and_the_bot_plays_without_a_search(self):
        [report] = self.chessformer(f"train-sl --model {START} --data shards -o bot")
        records = self.records("bot")
        self.assertEqual((records[0]["step"], report["start"]), (0, str(START)))
        self.assertGreater(len(records), 8)
        for options, name in [("", "(one pass, temperature 1)"), ("--level max", "(level max)")]:
            with self.start(f"play --model bot {options}", stdin=subprocess.PIPE) as process:
                self.assertIn(name, process.communicate("quit\n")[0])
        [resumed] = self.chessformer("train-sl -o bot --resume")
        self.assertEqual(resumed["resumed_from"], report["steps"])

    def test_the_start_stays_the_best_until_it_is_beaten(self):
        self.chessformer(f"train-sl {TINY} -o fit --set train.steps=30")
        harsh = "--set train.steps=3 --set train.learning_rate=0.1"
        [report] = self.chessformer(
            f"train-sl --config quickstart --model fit --data shards -o run {harsh}"
        )
        self.assertEqual(report["best_step"], 0)
        self.assertEqual(
            (self.folder / "run/best/model.safetensors").read_bytes(),
            (self.folder / "fit/best/model.safetensors").read_bytes(),
        )

    def test_run_toml_repeats_a_run_of_self_play(self):
        short = "--set rl.games=4 --set rl.match_games=4 --set rl.max_plies=20 --set train.steps=1"
        self.chessformer(f"train-rl --config rl --model {START} -o a {short}")
        self.chessformer("train-rl --config a/run.toml -o b")
        weights = [(self.folder / run / "latest/model.safetensors").read_bytes() for run in "ab"]
        self.assertTrue(weights[0] == weights[1])
        settings = tomllib.loads((self.folder / "b/run.toml").read_text())
        self.assertEqual(settings["train"]["start"], str(START))

    def test_a_game_played_again_promotes_nothing(self):
        scores = []
        for games in [2, 40]:
            short = "--set rl.games=4 --set rl.random_plies=0 --set rl.value_warmup=0"
            self.chessformer(
                f"train-rl --config rl --model {START} -o {games} {short} --set train.steps=3 "
                f"--set rl.match_games={games} --set train.learning_rate=0.05"
            )
            scores.append(self.records(str(games))[-1]["validation"])
        self.assertEqual(scores[0], scores[1])
        self.assertNotEqual(scores[0]["elo"], 0)

    def test_epochs_are_counted_in_positions(self):
        train = f"train-sl {TINY} -o run --resume"
        self.chessformer(f"{train} --set train.epochs=2 --set train.batch_size=64")
        [report] = self.chessformer(f"{train} --set train.epochs=4 --set train.batch_size=128")
        self.assertAlmostEqual(report["positions"], 4 * self.packed["train"], delta=256)

    def test_losses_on_other_validation_data_are_not_compared(self):
        # With one legal move, the loss is zero.
        (self.folder / "easy.csv").write_text("fen,move\n7k/8/8/8/8/8/6q1/7K w - - 0 1,h1g2\n")
        self.chessformer("tokenize easy.csv -o easy")
        train = f"train-sl {TINY} -o run --resume --set train.checkpoint_every=10"
        self.chessformer(f"{train} --validation-data easy --set train.steps=1")
        self.chessformer("tokenize games.pgn -o all --validation 0")
        [report] = self.chessformer(f"{train} --validation-data all --set train.steps=60")
        self.assertGreater(report["best_step"], 1)

    def test_an_exploded_loss_is_never_saved(self):
        train = f"train-sl {TINY} -o run --resume --set train.checkpoint_every=5"
        complaint = self.refusal(f"{train} --set train.steps=40 --set train.learning_rate=10")
        self.assertIn("lower train.learning_rate", complaint)
        self.chessformer(f"{train} --set train.steps=40")
        self.assertLess(max(each["validation"]["loss"] for each in self.records("run")), 10)

    def test_eval_gives_the_same_losses_whatever_the_config_weighs(self):
        self.chessformer("annotate games.pgn -o labels.jsonl --depth 1 --limit 50")
        config = json.loads((START / "best/config.json").read_text())
        (self.folder / "other").mkdir()
        (self.folder / "other/model.safetensors").symlink_to(START / "best/model.safetensors")
        config |= {"value_weight": 9, "policy_temperature": 1}
        (self.folder / "other/config.json").write_text(json.dumps(config))
        [[first], [second]] = [
            self.chessformer(f"eval positions labels.jsonl --model {model}")
            for model in [START, "other"]
        ]
        for name in ["loss", "policy_loss", "value_loss"]:
            self.assertEqual(first[name], second[name])
