"""`train-sl` beside PyTorch."""

import dataclasses
import math
import multiprocessing
import resource
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import torch
import twins
from twins.base import Batch, Json, collate
from twins.trainer import Setting, Trainer

from .bench import gigabytes, passes_a_second, print_row, seconds_of
from .model import Model, cpu_dtypes

# From this many parameters, making and saving the model would be most of a short run.
LARGE = 50e6


@dataclasses.dataclass
class Peer:
    checkpoint: Path
    recipe: Json
    batches: list[list[Batch]]
    device: str

    def steps(self, setting: Setting) -> list[Callable[[], None]]:
        length = setting.slice_len
        sliced = [
            [collate(batch[at : at + length], self.device) for at in range(0, len(batch), length)]
            for batch in self.batches
        ]
        twin = twins.load(self.checkpoint, self.device)
        return Trainer(twin, self.recipe, setting, self.device).prepare(sliced)

    def speed(self, steps: list[Callable[[], None]], seconds: float) -> float:
        """Positions a second, over whole passes."""
        wait = getattr(torch, self.device.partition(":")[0]).synchronize
        wait()
        return passes_a_second([*steps, wait], seconds) * sum(map(len, self.batches))

    def peak_gigabytes(self, setting: Setting) -> float:
        """For a process of its own."""
        self.speed(self.steps(setting), 0)
        return gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def best_setting(peer: Peer, model: Model) -> tuple[Setting, float]:
    """Tries each choice in turn, with the best of those before it."""
    args, size = model.bench.args, peer.recipe["batch_size"]
    longest: int = min(size, int(peer.recipe.get("micro_batch") or size))
    choices: Json = {"dtype": cpu_dtypes(), "slice_len": [max(1, longest // n) for n in (2, 4)]}
    if args.device != "cpu":
        choices = {
            "dtype": [torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16]
        }
    choices |= {"graphed": [args.graphs], "compiled": [not args.no_compile]}
    best, speeds = Setting(torch.float32, False, longest), {}
    for name, values in choices.items():
        for setting in (dataclasses.replace(best, **{name: value}) for value in values):
            if setting not in speeds:
                speeds[setting] = peer.speed(peer.steps(setting), args.seconds / 8)
        best = max(speeds, key=speeds.__getitem__)
    print({str(setting): round(speed, 1) for setting, speed in speeds.items()}, file=sys.stderr)
    return best, speeds[best]


def settled_speed(report: Json) -> float:
    """Without the first step, as the peer is timed."""
    positions = report["positions"] * (1 - 1 / report["steps"])
    return float(positions / (report["seconds"] - report["first_step_seconds"]))


def compare_training(model: Model) -> None:
    bench, device = model.bench, model.bench.args.device
    is_large = model.trial["parameters"] > LARGE
    own_speed = settled_speed(model.train(2 if is_large else 5))
    recipe = tomllib.loads((bench.folder / "run" / "run.toml").read_text())["train"]
    peer = Peer(model.checkpoint, recipe, model.batches(recipe["batch_size"]), device)
    best, speed = best_setting(peer, model)
    length = round(bench.args.seconds * max(speed, own_speed) / recipe["batch_size"]) + 1
    report: Json = {}

    def ours() -> float:
        arguments = model.training(length)
        whole = seconds_of(lambda: report.update(bench.run(*arguments)))
        is_whole = device == "cpu" and not is_large
        return float(report["positions"] / whole) if is_whole else settled_speed(report)

    if device != "cpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    steps = peer.steps(best)
    sides = [ours, lambda: peer.speed(steps, bench.args.seconds / 2)]
    peak = bench.peaks.get("bf16", bench.peaks["f32"]) if device == "cpu" else math.inf
    bench.report(f"training {model.name}", f"PyTorch ({best})", sides, 3 * model.operations / peak)
    if device != "cpu":
        peaks = [report["peak_gpu_bytes"] / 1e9, torch.cuda.max_memory_reserved() / 1e9]
    elif is_large:
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            theirs = pool.apply(peer.peak_gigabytes, [best])
        peaks = [bench.peak_gigabytes(*model.training(2)), theirs]
    else:
        return
    print_row("its peak memory, GB", f"{peaks[0]:.1f}", "", f"{peaks[1]:.1f}")
