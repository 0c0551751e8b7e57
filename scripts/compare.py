#!/usr/bin/env python3
"""Time chessformer beside its peers, in one run, and print the ratios.

    pip install -r scripts/requirements.txt    # and install Stockfish and pgn-extract
    python3 scripts/compare.py [--games games.pgn] [--rows train infer]

A model is a config and settings, as in quickstart,model.width=128,model.layers=4. It builds the
program, unless CHESSFORMER names one.

chessformer is timed through its real commands. The two sides take turns, and each figure is the
median of its rounds. docs/speed.md has the method.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import torch
from rows import data
from rows.bench import ROOT, Bench, print_row
from rows.inference import compare_inference
from rows.model import Model
from rows.scale import time_scale
from rows.training import compare_training

MOVEFORMER = "moveformer,model.width={},model.layers={},model.dropout=0"
MODELS = [
    MOVEFORMER.format(64, 3),
    MOVEFORMER.format(128, 4),
    *(f"{name}-small" for name in ("chessformer", "recurrent", "cnn", "resnet")),
    "chessformer,train.batch_size=32",
]
MODEL_ROWS = {"train": compare_training, "infer": compare_inference}
OTHER_ROWS = {
    "pgn": data.compare_pgn,
    "annotate": data.compare_annotate,
    "loader": data.time_loader,
    "start": data.time_start,
    "scale": time_scale,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    rows = [*MODEL_ROWS, *OTHER_ROWS]
    parser.add_argument("--games", type=Path, help="a plain .pgn (default: self-play)")
    parser.add_argument("--labels", type=Path, help="a .jsonl (default: label the games)")
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=rows[:-1], help="default: all but scale"
    )
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="CONFIG[,KEY=VALUE]")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="the length of a training round")
    parser.add_argument("--device", default="cpu", help="cpu, or for training cuda or cuda:N")
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes"
    )
    parser.add_argument("--no-onnx", action="store_true", help="skip ONNX Runtime")
    parser.add_argument(
        "--graphs", action="store_true", help="let PyTorch replay a CUDA graph for each batch"
    )
    args = parser.parse_args()
    if args.device != "cpu" and "infer" in args.rows:
        parser.error("inference is compared on the CPU alone; add --rows train")
    return args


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
        print_row("work", "positions/s", "peer", "positions/s", "ratio", "share of peak")
        print_row("---", "---:", "---", "---:", "---:", "---:")
        wanted = [compare for row, compare in MODEL_ROWS.items() if row in args.rows]
        for model in (Model(bench, name) for name in args.models if wanted):
            for compare in wanted:
                compare(model)
                torch.compiler.reset()
        for row in filter(OTHER_ROWS.__contains__, args.rows):
            OTHER_ROWS[row](bench)


if __name__ == "__main__":
    main()
