"""`analyse`, from FENs to JSON, beside runtimes that are handed their inputs as tensors."""

import functools
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import chess.pgn
import torch
import twins
from twins import runtimes
from twins.base import collate

from .bench import passes_a_second
from .model import CHECKED, NAMES, Model, check_outputs, cpu_dtypes

BATCHES = (1, 64)
MOST_POSITIONS = 100_000


@functools.cache
def distinct_fens(games: Path) -> list[str]:
    """No position comes twice, since the second answer would come from our cache."""
    fens: dict[str, None] = {}
    with games.open(errors="replace") as text:
        while len(fens) < MOST_POSITIONS and (game := chess.pgn.read_game(text)):
            board = game.board()
            for move in game.mainline_moves():
                fens[board.epd()] = None
                board.push(move)
    return random.Random(0).sample(list(fens), len(fens))


def speed(calls: list[Callable[[], object]], size: int, seconds: float) -> float:
    """Positions a second, over whole passes."""
    return passes_a_second(calls, seconds) * len(calls) * size


def compare_batches(model: Model, size: int) -> None:
    bench, args = model.bench, model.bench.args
    batches = [collate(batch, "cpu") for batch in model.batches(size)]
    judge = twins.load(model.checkpoint, "cpu")
    # Convolutions have no int8 here, so they get none in ONNX Runtime either.
    usable = [name for name in bench.peaks if name != "int8" or judge.inputs != ("planes",)]
    precision = max(usable, key=bench.peaks.__getitem__)
    speeds: dict[str, float] = {}
    best: tuple[str, list[Callable[[], object]]] = ("", [])

    def candidates() -> Iterator[tuple[str, runtimes.Runtime, bool]]:
        """Each with whether it is exact."""
        for dtype in cpu_dtypes():
            twin = twins.load(model.checkpoint, "cpu", dtype)
            yield f"PyTorch ({NAMES[dtype]}, eager)", runtimes.eager(twin), dtype == torch.float32
        if not args.no_compile:
            compiled = runtimes.compiled(twin, batches)
            yield f"PyTorch ({NAMES[dtype]}, compiled)", compiled, dtype == torch.float32
        if not args.no_onnx:
            file = bench.folder / "model.onnx"
            runtimes.export(twins.load(model.checkpoint, "cpu"), batches, file)
            files = {"f32": file} | (
                {"int8": runtimes.quantise(file)} if precision == "int8" else {}
            )
            for kind, threads in itertools.product(
                files, {1 if size == 1 else args.threads, args.threads}
            ):
                name = f"ONNX Runtime ({kind}{', one thread' if threads == 1 else ''})"
                yield name, runtimes.onnx_runtime(files[kind], threads), kind == "f32"

    for name, runtime, is_exact in candidates():
        # The checked positions, as many times over as fills whole batches.
        checked = model.positions[:CHECKED] * max(1, size // CHECKED)
        tried = [collate(checked[at : at + size], "cpu") for at in range(0, CHECKED, size)]
        found = [list(map(torch.as_tensor, runtime(batch)()))[0] for batch in tried]
        check_outputs(found, [judge.heads(batch)[0] for batch in tried], is_exact)
        calls: list[Callable[[], object]] = [runtime(batch) for batch in batches]
        if len(calls) > 1:
            speed(calls, size, 0)
        speeds[name] = speed(calls, size, args.seconds / 16)
        if speeds[name] == max(speeds.values()):
            best = (name, calls)
    print({name: round(rate, 1) for name, rate in speeds.items()}, file=sys.stderr)

    def analyse(count: int) -> float:
        (bench.folder / "timed.epd").write_text("\n".join(distinct_fens(bench.games)[:count]))
        options = ("--batch", size, "--precision", precision)
        return bench.seconds("analyse", "timed.epd", "--model", model.checkpoint, *options)

    def ours() -> float:
        """Like the peer's, it leaves out loading the model and the first batch."""
        count = min(round(args.seconds * speeds[best[0]]), len(distinct_fens(bench.games)) - size)
        count = max(count // size, 1) * size
        return count / (analyse(size + count) - analyse(size))

    sides = [ours, lambda: speed(best[1], size, args.seconds / 4)]
    work = f"inference {model.name}, batch {size}, {precision}"
    bench.report(work, best[0], sides, model.operations / bench.peaks[precision])


def compare_inference(model: Model) -> None:
    for size in BATCHES:
        with torch.no_grad():
            compare_batches(model, size)
        torch.compiler.reset()
