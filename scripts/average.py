#!/usr/bin/env python3
"""Write the mean of checkpoints that descend from one model, in f16, which takes half the room.

A checkpoint that is named twice counts twice:

    python3 scripts/average.py runs/one/latest runs/two/latest -o mean
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkpoints", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()

    if args.output.exists():
        parser.error(f"{args.output} exists")
    models = [load_file(folder / "model.safetensors") for folder in args.checkpoints]
    shapes = [{name: tensor.shape for name, tensor in model.items()} for model in models]
    if any(other != shapes[0] for other in shapes):
        parser.error("the checkpoints are of different models")
    mean = {
        name: np.mean([model[name] for model in models], axis=0, dtype="float32").astype("float16")
        for name in models[0]
    }
    args.output.mkdir(parents=True)
    shutil.copy(args.checkpoints[0] / "config.json", args.output)
    save_file(mean, args.output / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main()
