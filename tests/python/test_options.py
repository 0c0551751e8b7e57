"""An option is obeyed or refused. Each row is one that its command would otherwise not read."""

import shutil

from sandbox import ROOT, SandboxTest, random_games

SL = "train-sl --config quickstart --data shards -o out --set train.steps=1 --set"
RL = "train-rl -o out --set train.steps=1 --set rl.games=2 --set rl.match_games=2 --config"
MATCH = "eval --games 1 --max-plies 2"
SEARCH = ["--level easy", "--search mcts", "--nodes 2", "--depth 1", "--top-k 1", "--decay 0.5"]
SEARCH += ["--temperature 1", "--raw"]
GAMES = [
    "--games 2",
    "--max-plies 9",
    "--book games.pgn",
    "--pgn out.pgn",
    "--tc 1",
    "--movetime 1",
]
FILTERS = ["--min-elo 3000", "--max-elo 1", "--speed blitz", "--no-bots"]
SEARCHERS = ["play", "uci", "serve", "analyse games.pgn", f"{MATCH} --opponent random"]

# Commands, the options that each must refuse, and a word of the reason.
REFUSED = [
    ([f"{MATCH} --opponent random --player random"], [*SEARCH, "--model run"], "--player"),
    ([f"{MATCH} tournament random classic"], [*SEARCH, "--model run", "--player random"], "list"),
    (["eval puzzles labels.jsonl", "eval positions shards"], GAMES, "for matches"),
    (["play --opponent random"], SEARCH[1:], "for the network"),
    (["play --opponent random"], ["--level easy"], "--level"),
    (SEARCHERS, ["--search none --nodes 5", "--search value --depth 2", "--decay 0.5"], "takes no"),
    (SEARCHERS, ["--model run --model builtin"], ""),
    ([MATCH], ["--tc 1"], "--opponent"),
    ([f"{MATCH} --opponent random"], ["--tc 1 --movetime 1"], "one of"),
    (["eval positions labels.jsonl"], ["--all"], "shards"),
    (["eval positions shards"], ["--scores white", "--column fen=a", "--plot a.svg"], "--"),
    (["play", "uci", "completions bash"], ["--json"], "--json"),
    (["tokenize labels.jsonl -o out"], [*FILTERS, "--player me", "--min-depth 99"], "no usable"),
    (["annotate --self-play 1 -o out.jsonl"], [*FILTERS, "--column fen=a"], "input files"),
    (["annotate games.pgn -o out.jsonl --teacher model"], ["--lines 2", "--workers 1"], "engine"),
    (["annotate games.pgn --limit 1"], ["-o out.jsonl.gz", "-o out.csv"], ".jsonl.zst"),
    ([SL], ["train.plateau_factor=0.1", "train.plateau_patience=9"], "plateau schedule"),
    ([f"{SL} train.schedule=cosine --set"], ["train.decay=0.1"], "linear schedule"),
    ([f"{SL} model.width=32"], ["--model run"], "shape"),
    (
        [f"{RL} rl --set"],
        ["train.patience=2", "data.children=0.1", "data.validation=a"],
        "train-sl",
    ),
    ([f"{RL} rl --set"], ["train.schedule=plateau"], "plateau"),
    ([f"{RL} rl --set"], ["rl.nodes=2", "rl.depth=1", "rl.sample=0.5"], "mode"),
    ([f"{RL} rl --set"], ["rl.replay=1", "train.label_smoothing=0.1"], "--data"),
    (
        [f"{SL} data.validation_positions=0 --set"],
        ["train.patience=1", "train.schedule=plateau"],
        "needs",
    ),
    ([f"{RL} rl --set"], ["model.layers=1"], "shape"),
    ([f"{RL} rl-search --set"], ["rl.clip=0.1", "rl.depth=1"], "mode"),
    ([f"{RL} rl-stockfish --set"], ["rl.gamma=0.5", "rl.anchor_weight=1", "rl.nodes=2"], "mode"),
    (["train-sl --config run/run.toml -o run --resume"], ["--model builtin"], ""),
]


class Options(SandboxTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "tests/stored/1", self.folder, dirs_exist_ok=True)
        self.write_games("games.pgn", random_games(1))

    def test_what_would_not_be_read_is_refused(self):
        for commands, options, reason in REFUSED:
            for arguments in (f"{command} {option}" for command in commands for option in options):
                with self.subTest(arguments):
                    self.assertIn(reason, self.refusal(arguments))

    def test_help_lists_no_option_that_is_refused(self):
        for test, absent, present in [
            ("positions", "--games", "--model"),
            ("puzzles", "--pgn", "--plot"),
            ("tournament", "--model", "--games"),
        ]:
            text = self.run_program(f"eval {test} --help").stdout
            self.assertEqual([f"  {absent} " in text, f"  {present} " in text], [False, True])

    def test_another_architecture_drops_the_keys_of_the_configs_own(self):
        self.chessformer(f"{SL} model.blocks=1 --set model.architecture=resnet")
        self.assertIn('"blocks": 1', (self.folder / "out/latest/config.json").read_text())
