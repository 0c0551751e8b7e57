#!/usr/bin/env python3
"""Time chessformer beside its peers, in one run, and print the ratios.

    pip install -r scripts/requirements.txt
    python3 scripts/compare.py [--labels labels.jsonl] [--rows train annotate]

chessformer is timed through its real commands, from start to exit. The two sides take turns, and
each figure is the median of its rounds.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
import twin
from twin import Json

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "target" / "release"
BATCH = 256
POSITIONS = 32 * BATCH
LOSS_TOLERANCE = 1e-3


@dataclass
class Bench:
    folder: Path
    threads: int
    rounds: int
    seconds: float
    device: str

    def run(self, *arguments: object) -> Json:
        command = [
            RELEASE / "chessformer",
            "--json",
            "--threads",
            self.threads,
            "--device",
            self.device,
        ]
        words = [str(word) for word in (*command, *arguments)]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
        report: Json = json.loads(done.stdout)
        return report

    def report(self, work: str, peer: str, sides: list[Callable[[], float]]) -> None:
        """Each side returns positions a second; ours is first."""
        rounds = [[side() for side in sides] for _ in range(self.rounds)]
        ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        print(
            f"| {work} | {ours:,.0f} | {peer} | {theirs:,.0f} | {ours / theirs:.2f} |", flush=True
        )


def rate(positions: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return positions / (time.perf_counter() - started)


def prepare_training(bench: Bench, labels: list[Json]) -> list[tuple[Json, Json]]:
    """Writes our shards, and returns the twin's examples, sorted to need little padding."""
    (bench.folder / "labels.jsonl").write_text(
        "".join(json.dumps(label) + "\n" for label in labels)
    )
    bench.run("tokenize", "labels.jsonl", "-o", "train", "--validation", 0)
    bench.run("tokenize", "labels.jsonl", "-o", "all", "--validation", 1)
    fens = "\n".join(label["fen"] for label in labels)
    tokens = subprocess.check_output(
        [RELEASE / "examples" / "moveformer_tokens"], input=fens, text=True
    )
    examples = zip(labels, map(json.loads, tokens.splitlines()), strict=True)
    return sorted(examples, key=lambda e: (len(e[1]["piece_ids"]) // 2, len(e[1]["moves"])))


def compare_training(
    bench: Bench, examples: list[tuple[Json, Json]], shape: str, compiles: bool
) -> None:
    width, layers = shape.split("x")
    torch.compiler.reset()

    def train(steps: int, *more: object) -> Json:
        shutil.rmtree(bench.folder / "run", ignore_errors=True)
        settings = [f"model.width={width}", f"model.layers={layers}", f"train.steps={steps}"]
        overrides = itertools.chain.from_iterable(("--set", setting) for setting in settings)
        return bench.run(
            "train-sl", "--config", "quickstart", "--data", "train", "-o", "run", *overrides, *more
        )

    def slices(length: int) -> list[twin.Batch]:
        batches = (
            twin.collate(examples[at : at + length]) for at in range(0, len(examples), length)
        )
        return [twin.Batch(*(tensor.to(bench.device) for tensor in batch)) for batch in batches]

    # The same weights must give the same loss, or the twin is not a twin.
    trial = train(60, "--validation-data", "all", "--precision", "f32")
    checkpoint = shutil.copytree(bench.folder / "run" / "latest", bench.folder / shape)
    sliced = {length: slices(length) for length in (BATCH // 4, BATCH // 2, BATCH)}
    with torch.no_grad():
        model = twin.Moveformer(checkpoint, bench.device)
        loss = statistics.mean(float(model.loss(batch)) for batch in sliced[BATCH])
    if not abs(loss - trial["loss"]) < LOSS_TOLERANCE:
        raise SystemExit(f"the twin's loss is {loss}, and ours {trial['loss']}")

    def timer(setting: twin.Setting) -> Callable[[], float]:
        trainer = twin.Trainer(twin.Moveformer(checkpoint, bench.device), setting, bench.device)
        batches, per_step = sliced[setting.slice_len], BATCH // setting.slice_len

        def one_pass() -> None:
            for at in range(0, len(batches), per_step):
                trainer.step(batches[at : at + per_step])
            if bench.device == "cuda":
                torch.cuda.synchronize()

        one_pass()  # Warms up, and compiles.
        return lambda: rate(len(examples), one_pass)

    settings = itertools.product((False, True), (False, True) if compiles else (False,), sliced)
    timers = {setting: timer(setting) for setting in itertools.starmap(twin.Setting, settings)}
    best = max(timers, key=lambda setting: timers[setting]())
    steps = round(bench.seconds * trial["positions_per_second"] / BATCH) + 1
    sides = [lambda: rate(steps * BATCH, lambda: train(steps)), timers[best]]
    bench.report(f"training moveformer {shape}", f"PyTorch {torch.__version__} ({best})", sides)


def compare_annotate(bench: Bench, labels: list[Json], engine: str) -> None:
    """Bare Stockfish reads all its commands from a file, and nobody reads its answers."""
    fens = [label["fen"] for label in labels]
    (bench.folder / "positions.fen").write_text("\n".join(fens))

    def ours() -> float:
        (bench.folder / "timed.jsonl").unlink(missing_ok=True)
        arguments = ("annotate", "positions.fen", "-o", "timed.jsonl", "--engine", engine)
        return rate(len(fens), lambda: bench.run(*arguments))

    def search(worker: int) -> None:
        script = bench.folder / f"commands-{worker}.txt"
        searches = (
            f"ucinewgame\nposition fen {fen}\ngo depth 6\n" for fen in fens[worker :: bench.threads]
        )
        options = "setoption name Hash value 1\nsetoption name MultiPV value 5\n"
        # The last `ucinewgame` waits for the last search, which the end of input would cut short.
        script.write_text(options + "".join(searches) + "ucinewgame\n")
        with script.open() as commands:
            subprocess.run([engine], stdin=commands, stdout=subprocess.DEVNULL, check=True)

    with ThreadPoolExecutor(bench.threads) as pool:
        sides = [
            ours,
            lambda: rate(len(fens), lambda: list(pool.map(search, range(bench.threads)))),
        ]
        bench.report("annotate, depth 6, 5 lines", "bare Stockfish processes", sides)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--labels", type=Path, help="a .jsonl from `annotate` (default: self-play)")
    parser.add_argument(
        "--rows", nargs="+", choices=["train", "annotate"], default=["train", "annotate"]
    )
    parser.add_argument("--shapes", nargs="+", default=["64x3", "128x4"], metavar="WIDTHxLAYERS")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seconds", type=float, default=8, help="the length of one of our training rounds"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes"
    )
    parser.add_argument("--no-build", action="store_true", help="use target/release as it is")
    args = parser.parse_args()

    if not args.no_build:
        features = ["--features", "cuda"] if args.device == "cuda" else []
        subprocess.run(
            ["cargo", "build", "--release", "--bins", "--examples", *features], cwd=ROOT, check=True
        )
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.threads, args.rounds, args.seconds, args.device)
        if args.labels is None:
            bench.run(
                "annotate", "--self-play", POSITIONS, "--limit", POSITIONS, "-o", "self-play.jsonl"
            )
        lines = (args.labels or bench.folder / "self-play.jsonl").read_text().splitlines()
        if len(lines) < POSITIONS:
            raise SystemExit(f"the comparison needs {POSITIONS} labels")
        labels = [json.loads(line) for line in random.Random(0).sample(lines, POSITIONS)]

        print("| work | positions/s | peer | positions/s | ratio |")
        print("| --- | ---: | --- | ---: | ---: |")
        if "train" in args.rows:
            examples = prepare_training(bench, labels)
            for shape in args.shapes:
                compare_training(bench, examples, shape, compiles=not args.no_compile)
        if "annotate" in args.rows:
            engine = (
                os.environ.get("STOCKFISH") or shutil.which("stockfish") or "/usr/games/stockfish"
            )
            compare_annotate(bench, labels, engine)


if __name__ == "__main__":
    main()
