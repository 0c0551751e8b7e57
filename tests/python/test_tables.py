"""Parquet as pyarrow writes it, and a run's event file as TensorBoard reads it."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
from sandbox import SandboxTest, random_games
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


class Parquet(SandboxTest):
    def write(self, name, rows, **options):
        pq.write_table(pa.Table.from_pylist(rows), self.folder / name, **options)

    def test_the_chessformer_data_set_gives_the_shards_of_the_same_labels(self):
        rows, labels = [], []
        for ply, node in enumerate(random_games(1)[0].mainline()):
            board, uci = node.parent.board(), node.move.uci()
            cp, seen = [37 * ply - 900, 10_000, -10_000][ply % 3], ply % 3 + 1
            rows.append(
                {
                    "fen": board.fen(),
                    "repetition_count": seen,
                    "best_move": uci,
                    "score": 2 / (1 + math.exp(-0.004 * cp)) - 1,
                    "valid_moves": [move.uci() for move in board.legal_moves],
                }
            )
            moves = [{"uci": uci, "cp": cp}]
            labels.append({"fen": board.fen(), "uci": uci, "repetitions": seen, "moves": moves})
        (self.folder / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
        expected = self.shards_of("labels.jsonl")
        for compression in ["snappy", "zstd", "gzip", "lz4", "none"]:
            self.write("labels.parquet", rows, compression=compression, row_group_size=50)
            self.assertEqual(self.shards_of("labels.parquet"), expected, compression)

    def test_games_in_rows_give_the_shards_of_the_same_pgn(self):
        games = random_games(12)
        for number, game in enumerate(games):
            game.headers.update(WhiteElo=str(1400 + 20 * number), BlackElo="2000")
        self.write_games("games.pgn", games)
        expected = self.shards_of("games.pgn --min-elo 1500")
        for column, moves in [
            ("moves_uci", lambda game: [move.uci() for move in game.mainline_moves()]),
            ("moves_san", lambda game: [node.san() for node in game.mainline()]),
            ("movetext", lambda game: str(game.mainline_moves())),
        ]:
            rows = [
                {"white_elo": int(game.headers["WhiteElo"]), "BlackElo": 2000, column: moves(game)}
                for game in games
            ]
            unrated = rows[-1] | {"white_elo": None}
            self.write("games.parquet", [*rows, unrated])
            self.assertEqual(self.shards_of("games.parquet --min-elo 1500"), expected, column)
        [report] = self.chessformer("annotate games.parquet -o out.jsonl --depth 1 --limit 20")
        self.assertEqual(report["positions"], 20)

    def test_faults_are_named(self):
        start = random_games(1)[0].board().fen()
        rows = [
            {"fen": start, "best_move": "e2e4", "score": 0.1},
            {"fen": start, "best_move": "<claim_draw>", "score": 0.0},
            {"fen": start, "best_move": "e2e5", "score": 0.1},
            {"fen": start, "best_move": "d2d4", "score": 35.0},
        ]
        self.write("some.parquet", rows)
        ended = self.run_program("tokenize some.parquet -o shards --json")
        self.assertEqual(json.loads(ended.stdout)["positions"], 2)
        self.assertIn('some.parquet, row 3: skipped, "e2e5"', ended.stderr)
        self.assertIn("row 4: skipped, a score is the mover's value", ended.stderr)

        whole = (self.folder / "some.parquet").read_bytes()
        (self.folder / "cut.parquet").write_bytes(whole[:-9])
        self.assertIn("cut short", self.refusal("tokenize cut.parquet -o other"))
        self.write("prices.parquet", [{"item": "board", "price": 3}])
        self.assertIn("columns are item, price", self.refusal("tokenize prices.parquet -o other"))


class TensorBoard(SandboxTest):
    def test_it_reads_every_figure_once_and_follows_a_resume(self):
        self.train("run", 10)
        events = EventAccumulator(str(self.folder / "run")).Reload()
        self.train("run", 20)
        events.Reload()
        lines = (self.folder / "run/metrics.jsonl").read_text().splitlines()
        records = [json.loads(line) for line in lines]
        for group in ["train", "validation"]:
            for name in records[0][group]:
                scalars = events.Scalars(f"{group}/{name}")
                self.assertEqual([scalar.step for scalar in scalars], [5, 10, 15, 20])
                for scalar, record in zip(scalars, records, strict=True):
                    self.assertAlmostEqual(scalar.value, record[group][name], places=5)
