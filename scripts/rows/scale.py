"""Time and peak memory at sizes ten times apart. Neither should grow faster than the size."""

import itertools
import re
import shutil
import time

from .bench import Bench, print_row

SIZES = (1_000_000, 10_000_000)
# Stockfish would take hours, and the question is what the program itself needs. This answers at
# once, with a move that every position of `write_positions` allows. mawk must not read ahead.
ENGINE = r"""#!/bin/sh
awk=awk
! command -v mawk >/dev/null || awk="mawk -W interactive"
exec $awk '
/^uci$/ { print "uciok"; fflush() }
/^isready/ { print "readyok"; fflush() }
/^go/ { printf "info depth 1 score cp 0 pv a2a3\nbestmove a2a3\n"; fflush() }'
"""


def ranks(pieces: str) -> list[str]:
    """Every way to put the pieces on a rank."""
    ways = sorted({"".join(way) for way in itertools.permutations(pieces.ljust(8, "."))})
    return [re.sub(r"\.+", lambda gap: str(len(gap[0])), way) for way in ways]


def write_positions(bench: Bench, count: int) -> None:
    """Distinct positions, between two kings that no check can reach."""
    middles = itertools.product(ranks("PBr"), ranks("pRb"), ranks("NnQ"))
    with (bench.folder / "many.fen").open("w") as file:
        for middle in itertools.islice(middles, count):
            file.write(f"6bk/6pp/{middle[0]}/{middle[1]}/{middle[2]}/8/PP6/KB6 w - - 0 1\n")


def time_scale(bench: Bench) -> None:
    engine = bench.folder / "instant"
    engine.write_text(ENGINE)
    engine.chmod(0o755)
    in_games = bench.run("tokenize", bench.games, "-o", "human", "--overwrite")["positions"]

    def measure(work: str, positions: int, *arguments: object) -> None:
        started = time.perf_counter()
        peak = bench.peak_gigabytes(*arguments)
        rate = positions / (time.perf_counter() - started)
        print_row(f"{work}, {positions:,} positions: {peak:.2f} GB", f"{rate:,.0f}")

    for size in SIZES:
        write_positions(bench, size)
        labels, repeats = f"{size}.jsonl.zst", max(1, round(size / in_games))
        teacher = ("--engine", engine, "--lines", 1)
        measure("annotate", size, "annotate", "many.fen", "-o", labels, *teacher)
        measure("annotate, resumed", size, "annotate", "many.fen", "-o", labels, *teacher)
        measure("tokenize of labels", size, "tokenize", labels, "-o", "large", "--overwrite")
        if bench.run("tokenize", labels, "-o", "large", "--overwrite")["train"] < 0.9 * size:
            raise SystemExit("some positions were not labelled")
        games = ("tokenize", *[bench.games] * repeats, "-o", "large", "--overwrite")
        measure("tokenize of games", repeats * in_games, *games)

        shutil.rmtree(bench.folder / "run", ignore_errors=True)
        training = ("train-sl", "--config", "quickstart", "--data", "large", "-o", "run")
        peak = bench.peak_gigabytes(*training, "--set", "train.steps=20")
        rate = bench.cargo_bench("loader", bench.folder / "large", threads=1)["moveformer"]
        work = f"the loader on one core, {repeats * in_games:,} positions: {peak:.2f} GB"
        print_row(work, f"{rate:,.0f}")
