"""What the rows share: the program, its inputs, and taking turns with a peer."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from twins.base import Json

ROOT = Path(__file__).resolve().parents[2]
LABELS = 4096
GAMES = 2000
# A child's peak memory starts at its parent's, so a small process stands in between.
WATCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def passes_a_second(calls: Sequence[Callable[[], object]], seconds: float) -> float:
    """Over whole passes through the calls, of which there is at least one."""
    started, passes = time.perf_counter(), 0
    while passes == 0 or time.perf_counter() - started < seconds:
        for call in calls:
            call()
        passes += 1
    return passes / (time.perf_counter() - started)


def gigabytes(max_rss: int) -> float:
    return max_rss * (1 if sys.platform == "darwin" else 1024) / 1e9


def find(program: str) -> str:
    return shutil.which(program) or f"/usr/games/{program}"


def print_row(*cells: object) -> None:
    print(
        "|", " | ".join(str(cell) for cell in (*cells, *[""] * (6 - len(cells)))), "|", flush=True
    )


@dataclass
class Bench:
    program: Path
    folder: Path
    args: argparse.Namespace

    def command(self, *arguments: object) -> list[str]:
        options = ("--json", "--threads", self.args.threads, "--device", self.args.device)
        return [str(word) for word in (self.program, *options, *arguments)]

    def output(self, *arguments: object, is_wanted: bool = True) -> str:
        words, sink = self.command(*arguments), subprocess.PIPE if is_wanted else subprocess.DEVNULL
        done = subprocess.run(
            words, cwd=self.folder, stdout=sink, stderr=subprocess.PIPE, text=True, check=False
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def run(self, *arguments: object) -> Json:
        report: Json = json.loads(self.output(*arguments))
        return report

    def seconds(self, *arguments: object) -> float:
        """From start to exit."""
        return seconds_of(lambda: self.output(*arguments, is_wanted=False))

    def peak_gigabytes(self, *arguments: object) -> float:
        watched = [sys.executable, "-S", "-c", WATCHER, *self.command(*arguments)]
        return gigabytes(int(subprocess.check_output(watched, cwd=self.folder)))

    def cargo_bench(self, name: str, *arguments: object, threads: int) -> Json:
        command = ["cargo", "bench", "--quiet", "--bench", name, "--", *map(str, arguments)]
        environment = os.environ | {"RAYON_NUM_THREADS": str(threads)}
        figures: Json = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
        return figures

    @cached_property
    def engine(self) -> str:
        return os.environ.get("STOCKFISH") or find("stockfish")

    @cached_property
    def peaks(self) -> dict[str, float]:
        """By precision, the operations a second of the quickest matrix product."""
        peaks: dict[str, float] = self.cargo_bench("products", threads=self.args.threads)
        print({name: f"{peak / 1e9:.0f} GFLOP/s" for name, peak in peaks.items()}, file=sys.stderr)
        return peaks

    @cached_property
    def games(self) -> Path:
        if self.args.games:
            return Path(self.args.games).resolve()
        rival = ("--temperature", 0.8, "--opponent", "model:builtin,temperature=0.8")
        self.run("eval", *rival, "--games", GAMES, "--pgn", "games.pgn")
        return self.folder / "games.pgn"

    @cached_property
    def labels(self) -> list[Json]:
        if self.args.labels is None:
            self.run("annotate", self.games, "--sample", 0.1, "--limit", LABELS, "-o", "own.jsonl")
        lines = (self.args.labels or self.folder / "own.jsonl").read_text().splitlines()
        if len(lines) < LABELS:
            raise SystemExit(f"the comparison needs {LABELS} labels")
        return [json.loads(line) for line in random.Random(0).sample(lines, LABELS)]

    def write_labels(self, name: str, count: int = LABELS) -> str:
        lines = (json.dumps(label) + "\n" for label in self.labels[:count])
        (self.folder / name).write_text("".join(lines))
        return name

    def shards(self, name: str, count: int = LABELS, held_out: float = 0) -> str:
        if not (self.folder / name).exists():
            labels = self.write_labels(f"{name}.jsonl", count)
            self.run("tokenize", labels, "-o", name, "--validation", held_out)
        return name

    def report(
        self, work: str, peer: str, sides: list[Callable[[], float]], least_seconds: float = 0
    ) -> None:
        """Each side returns positions a second; ours is first. At the peak, a position would take
        `least_seconds`."""
        rounds = [[side() for side in sides] for _ in range(self.args.rounds)]
        ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        share = f"{ours * least_seconds:.0%}" if least_seconds else ""
        rates = [f"{rate:,.{int(rate < 100)}f}" for rate in (ours, theirs)]
        print_row(work, rates[0], peer, rates[1], f"{ours / theirs:.2f}", share)
