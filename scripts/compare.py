#!/usr/bin/env python3
"""Time chessformer beside its peers, in one run, and print the ratios.

    pip install -r scripts/requirements.txt
    python3 scripts/compare.py [--labels labels.jsonl] [--rows train annotate]

A model is a config and settings, as in quickstart,model.width=128,model.layers=4. It builds the
program, unless CHESSFORMER names one.

chessformer is timed through its real commands: from start to exit on a CPU, and on a GPU over
all but its first steps. The two sides take turns, and each figure is the median of its rounds.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
import twins
from twins.base import Batch, Json, collate
from twins.trainer import Setting, Trainer

ROOT = Path(__file__).resolve().parent.parent
POSITIONS = 4096
# The labels on which a twin must give our loss, and how closely.
CHECKED = 128
LOSS_TOLERANCE = 1e-3
WARM_UP_STEPS = 3
MOVEFORMER = "moveformer,model.width={},model.layers={}"
MODELS = [MOVEFORMER.format(64, 3), MOVEFORMER.format(128, 4)]


@dataclass
class Bench:
    program: Path
    folder: Path
    args: argparse.Namespace

    def output(self, *arguments: object) -> str:
        options = ("--json", "--threads", self.args.threads, "--device", self.args.device)
        words = [str(word) for word in (self.program, *options, *arguments)]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def run(self, *arguments: object) -> Json:
        report: Json = json.loads(self.output(*arguments))
        return report

    def write_labels(self, name: str, labels: list[Json]) -> None:
        (self.folder / name).write_text("".join(json.dumps(label) + "\n" for label in labels))

    def report(self, work: str, peer: str, sides: list[Callable[[], float]]) -> None:
        """Each side returns positions a second; ours is first."""
        rounds = [[side() for side in sides] for _ in range(self.args.rounds)]
        ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        print(
            f"| {work} | {ours:,.0f} | {peer} | {theirs:,.0f} | {ours / theirs:.2f} |", flush=True
        )


def rate(positions: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return positions / (time.perf_counter() - started)


def settings_to_try(args: argparse.Namespace, longest_slice: int) -> list[Setting]:
    compiled = [False] if args.no_compile else [False, True]
    if args.device == "cpu":
        lengths = sorted({max(1, longest_slice // parts) for parts in (4, 2, 1)})
        dtypes = [torch.float32, torch.bfloat16]
        return [Setting(*each) for each in itertools.product(dtypes, compiled, lengths)]
    dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    graphed = [False, True] if args.graphs else [False]
    return [Setting(dtype, one, longest_slice, other) for one in compiled for other in graphed]


def compare_training(bench: Bench, labels: list[Json], model: str) -> None:
    config, *changes = model.split(",")
    device, checkpoint = bench.args.device, bench.folder / "checkpoint"

    def train(steps: int, *more: object) -> Json:
        shutil.rmtree(bench.folder / "run", ignore_errors=True)
        settings = [*changes, f"train.steps={steps}", "train.checkpoint_every=1000000"]
        overrides = itertools.chain.from_iterable(("--set", setting) for setting in settings)
        return bench.run(
            "train-sl", "--config", config, "--data", "train", "-o", "run", *overrides, *more
        )

    # The same weights must give the same loss, or the twin is not a twin.
    exact = ("--precision", "f32", "--set", "train.label_smoothing=0")
    short = ("--set", "train.batch_size=32", "--set", "train.micro_batch=32")
    trial = train(10, "--validation-data", "checked", *exact, *short)
    shutil.rmtree(checkpoint, ignore_errors=True)
    shutil.move(bench.folder / "run" / "latest", checkpoint)
    twin = twins.load(checkpoint, device)
    lines = bench.output("encode", "labels.jsonl", "--model", checkpoint).splitlines()
    positions = [twin.tensors(json.loads(line)) for line in lines]
    with torch.no_grad():
        loss = float(twin.loss(collate(positions[:CHECKED], device)))
    if not abs(loss - trial["loss"]) < LOSS_TOLERANCE:
        raise SystemExit(f"the twin's loss is {loss}, and ours {trial['loss']}")
    del twin

    warm_up = train(WARM_UP_STEPS)
    recipe = tomllib.loads((bench.folder / "run" / "run.toml").read_text())["train"]
    batch_size = recipe["batch_size"]
    # Positions of like size need little padding.
    positions = (positions * (batch_size // len(labels) + 1))[: max(batch_size, len(labels))]
    positions.sort(
        key=lambda each: (len(each.get("piece_ids", "")) // 2, len(each.get("movers", "")))
    )
    peak: dict[str, float] = {}

    def theirs(setting: Setting, seconds: float) -> float:
        def sliced(first: int) -> list[Batch]:
            starts = range(first, first + batch_size, setting.slice_len)
            return [collate(positions[at : at + setting.slice_len], device) for at in starts]

        batches = [sliced(at) for at in range(0, len(positions) - batch_size + 1, batch_size)]
        steps = Trainer(twins.load(checkpoint, device), recipe, setting, device).prepare(batches)
        return time_steps(steps, seconds, device) * int(batch_size)

    settings = settings_to_try(bench.args, min(batch_size, recipe.get("micro_batch", batch_size)))
    speeds = {setting: theirs(setting, bench.args.seconds / 8) for setting in settings}
    print({str(setting): round(speed) for setting, speed in speeds.items()}, file=sys.stderr)
    best = max(speeds, key=lambda setting: speeds[setting])
    # Our own first steps say little of our speed, so the peer's sets the length.
    speed = max(speeds[best], warm_up["positions"] / warm_up["seconds"])

    def ours() -> float:
        started = time.perf_counter()
        report = train(round(bench.args.seconds * speed / batch_size) + WARM_UP_STEPS + 1)
        peak.update(ours=report.get("peak_gpu_bytes", 0) / 1e9)
        if device == "cpu":
            return float(report["positions"] / (time.perf_counter() - started))
        positions, seconds = (report[name] - warm_up[name] for name in ("positions", "seconds"))
        return float(positions / seconds)

    if device != "cpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    sides = [ours, lambda: theirs(best, bench.args.seconds / 2)]
    bench.report(f"training {model}", f"PyTorch {torch.__version__} ({best})", sides)
    if device != "cpu":
        reserved = torch.cuda.max_memory_reserved() / 1e9
        print(f"| its peak memory, GB | {peak['ours']:.1f} | | {reserved:.1f} | |", flush=True)
    torch.compiler.reset()


def time_steps(steps: list[Callable[[], None]], seconds: float, device: str) -> float:
    """Steps a second, over whole passes."""
    wait = getattr(torch, device.partition(":")[0]).synchronize
    wait()
    started, taken = time.perf_counter(), 0
    while taken == 0 or time.perf_counter() - started < seconds:
        for step in steps:
            step()
        wait()
        taken += len(steps)
    return taken / (time.perf_counter() - started)


def compare_annotate(bench: Bench, labels: list[Json], engine: str) -> None:
    """Bare Stockfish reads all its commands from a file, and nobody reads its answers."""
    fens, threads = [label["fen"] for label in labels], bench.args.threads
    (bench.folder / "positions.fen").write_text("\n".join(fens))

    def ours() -> float:
        (bench.folder / "timed.jsonl").unlink(missing_ok=True)
        arguments = ("annotate", "positions.fen", "-o", "timed.jsonl", "--engine", engine)
        return rate(len(fens), lambda: bench.run(*arguments))

    def search(worker: int) -> None:
        script = bench.folder / f"commands-{worker}.txt"
        searches = (
            f"ucinewgame\nposition fen {fen}\ngo depth 6\n" for fen in fens[worker::threads]
        )
        options = "setoption name Hash value 1\nsetoption name MultiPV value 5\n"
        # The last `ucinewgame` waits for the last search, which the end of input would cut short.
        script.write_text(options + "".join(searches) + "ucinewgame\n")
        with script.open() as commands:
            subprocess.run([engine], stdin=commands, stdout=subprocess.DEVNULL, check=True)

    with ThreadPoolExecutor(threads) as pool:
        sides = [ours, lambda: rate(len(fens), lambda: list(pool.map(search, range(threads))))]
        bench.report("annotate, depth 6, 5 lines", "bare Stockfish processes", sides)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    rows = ["train", "annotate"]
    parser.add_argument("--labels", type=Path, help="a .jsonl from `annotate` (default: self-play)")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="CONFIG[,KEY=VALUE]")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="the length of a training round")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes"
    )
    parser.add_argument(
        "--graphs", action="store_true", help="let PyTorch replay a CUDA graph for each batch"
    )
    return parser.parse_args()


def main() -> None:
    args = arguments()
    program = Path(os.environ.get("CHESSFORMER") or ROOT / "target/release/chessformer").resolve()
    if not os.environ.get("CHESSFORMER"):
        features = [] if args.device == "cpu" else ["--features", "cuda"]
        subprocess.run(["cargo", "build", "--release", *features], cwd=ROOT, check=True)
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(program, Path(folder), args)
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
            bench.write_labels("labels.jsonl", labels)
            bench.write_labels("checked.jsonl", labels[:CHECKED])
            bench.run("tokenize", "labels.jsonl", "-o", "train", "--validation", 0)
            bench.run("tokenize", "checked.jsonl", "-o", "checked", "--validation", 1)
            for model in args.models:
                compare_training(bench, labels, model)
        if "annotate" in args.rows:
            engine = (
                os.environ.get("STOCKFISH") or shutil.which("stockfish") or "/usr/games/stockfish"
            )
            compare_annotate(bench, labels, engine)


if __name__ == "__main__":
    main()
