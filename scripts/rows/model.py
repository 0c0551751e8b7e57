"""A model to time: briefly trained, and with a twin that gives its loss."""

import itertools
import json
import shutil

import torch
import twins
from torch.utils.flop_counter import FlopCounterMode
from twins.base import MASKED, Batch, Json, collate

from .bench import LABELS, Bench

# The labels on which a twin must give our loss, and how closely.
CHECKED = 32
LOSS_TOLERANCE = 1e-3
# A runtime's error as a share of the spread of the twin's outputs, by whether it is exact.
TOLERANCES = {True: 1e-2, False: 0.3}
NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}


def cpu_dtypes() -> list[torch.dtype]:
    return list(NAMES) if torch.ops.mkldnn._is_mkldnn_bf16_supported() else [torch.float32]


def check_outputs(found: list[torch.Tensor], exact: list[torch.Tensor], is_exact: bool) -> None:
    """The same weights must give the same logits, or the peer does other work. The loss of a
    briefly trained model could not tell: a network of zeros has nearly the same."""
    theirs, ours = (torch.cat([each.flatten().float() for each in side]) for side in (found, exact))
    is_real = ours > MASKED / 2
    error = float((theirs - ours)[is_real].square().mean().sqrt() / ours[is_real].std())
    if not error < TOLERANCES[is_exact]:
        raise SystemExit(f"the peer's outputs are off by {error:.0%} of their spread")


class Model:
    def __init__(self, bench: Bench, name: str) -> None:
        self.bench, self.name = bench, name
        self.config, *self.changes = name.split(",")
        checked = ("--validation-data", bench.shards("checked", CHECKED, held_out=1))
        exact = ("--precision", "f32", "--set", "train.label_smoothing=0")
        short = ("--set", "train.batch_size=2", "--set", "train.micro_batch=2")
        self.trial = bench.run(*self.training(5), *checked, *exact, *short)
        self.checkpoint = bench.folder / "checkpoint"
        shutil.rmtree(self.checkpoint, ignore_errors=True)
        shutil.move(bench.folder / "run" / "latest", self.checkpoint)

        twin, device = twins.load(self.checkpoint, bench.args.device), bench.args.device
        self.has_one_shape = len(twin.inputs) == 1
        labels = bench.write_labels("encoded.jsonl", 256 if self.has_one_shape else LABELS)
        lines = bench.output("encode", labels, "--model", self.checkpoint).splitlines()
        self.positions = [twin.tensors(json.loads(line)) for line in lines]
        with torch.no_grad():
            loss = float(twin.loss(collate(self.positions[:CHECKED], device)))
        if not abs(loss - self.trial["loss"]) < LOSS_TOLERANCE:
            raise SystemExit(f"the peer's loss is {loss}, and ours {self.trial['loss']}")
        # Of one forward pass, without padding. The fused attention would not be counted.
        sample = self.positions[: 1 if self.has_one_shape else 256]
        spelled_out = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
        with FlopCounterMode(display=False) as counter, spelled_out:
            for position in sample:
                twin.heads(collate([position], device))
        self.operations: float = counter.get_total_flops() / len(sample)

    def training(self, steps: int) -> list[object]:
        """The arguments of a fresh run."""
        shutil.rmtree(self.bench.folder / "run", ignore_errors=True)
        settings = [*self.changes, f"train.steps={steps}", "train.checkpoint_every=1000000"]
        overrides = itertools.chain.from_iterable(("--set", setting) for setting in settings)
        data = self.bench.shards("train")
        return ["train-sl", "--config", self.config, "--data", data, "-o", "run", *overrides]

    def train(self, steps: int) -> Json:
        return self.bench.run(*self.training(steps))

    def batches(self, size: int) -> list[list[Batch]]:
        """Positions of like size, which need little padding. One batch serves for a fixed shape."""
        count = size if self.has_one_shape else max(size, min(len(self.positions), 256 * size))
        positions = sorted(
            itertools.islice(itertools.cycle(self.positions), count),
            key=lambda each: (len(each.get("piece_ids", "")) // 2, len(each.get("movers", ""))),
        )
        return [positions[at : at + size] for at in range(0, count - size + 1, size)]
