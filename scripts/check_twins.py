"""Checks that a checkpoint's PyTorch twin gives its answers, and that a wrong peer is noticed.

python scripts/check_twins.py assets/model tests/stored/1/labels.jsonl
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import torch
import twins
from rows.model import check_outputs
from twins.base import MASKED, collate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a moveformer")
    parser.add_argument("labels", type=Path)
    args = parser.parse_args()

    def ours(command: str) -> list[twins.base.Json]:
        program = os.environ.get("CHESSFORMER", "chessformer")
        arguments = [program, command, "--json", args.labels, "--model", args.checkpoint]
        return list(map(json.loads, subprocess.check_output(arguments).splitlines()))

    twin, answers = twins.load(args.checkpoint, "cpu"), ours("analyse")
    with torch.no_grad():
        logits = twin.heads(collate(list(map(twin.tensors, ours("encode"))), "cpu"))[0]
    worst = 0.0
    for row, answer in zip(logits, answers, strict=True):
        policy = row[row > MASKED / 2].softmax(0).sort().values
        expected = torch.tensor(sorted(answer["policy"].values()))
        worst = max(worst, float((policy - expected).abs().max()))
    print(f"Over {len(answers)} positions, a move's probability differs by at most {worst:.1e}.")
    if worst > 1e-4:
        raise SystemExit("the twin gives other answers")
    try:
        check_outputs([torch.zeros_like(logits)], [logits], is_exact=False)
    except SystemExit:
        return
    raise SystemExit("a network of zeros would pass as a peer")


if __name__ == "__main__":
    main()
