#!/usr/bin/env python3
"""Check that chessformer reads the same positions from PGN as python-chess and pgn-extract.

    pip install chess    # and install pgn-extract, and zstd for compressed files
    python3 scripts/check_readers.py games.pgn more.pgn.zst

Ours are taken from the shards that `tokenize` writes. python-chess is made to leave out what we do:
variants, games with an illegal move, and what follows a null move. pgn-extract must give each of
the games that are left.
"""

import io
import json
import logging
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import chess
import chess.pgn

PROGRAM = (
    os.environ.get("CHESSFORMER") or Path(__file__).parent.parent / "target/release/chessformer"
)
EXTRACT = shutil.which("pgn-extract") or "/usr/games/pgn-extract"
HEADER_BYTES = 24
# In a record, the flags and repetitions come before the position, and the game after it.
FIRST_BYTES, GAME_BYTES = 2, 8


def tokenized(file: Path) -> list[bytes]:
    """The packed position and the move of each record that has a move."""
    folder = file.with_suffix(".shards")
    command = [PROGRAM, "tokenize", file, "-o", folder, "--validation", "0"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0 and "the input holds no" not in done.stderr:
        raise SystemExit(done.stderr)
    records = []
    for path in sorted(folder.glob("train-*.shard")):
        shard = path.read_bytes()
        (count,) = struct.unpack_from("<I", shard, 12)
        body, ends = HEADER_BYTES + 4 * count, struct.unpack_from(f"<{count}I", shard, HEADER_BYTES)
        for start in (body + end for end in (0, *ends[:-1])):
            flags, first = shard[start], start + FIRST_BYTES + 1
            after = first + shard[first - 1]
            move = after + (GAME_BYTES if flags & 1 else 0)
            records += [shard[first:after] + shard[move : move + 2]] if flags & 2 else []
    return records


def python_games(file: Path) -> Iterator[tuple[list[str], list[chess.Move]]]:
    """Each game's FENs before its moves, or none for a game that is left out."""
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        while (game := chess.pgn.read_game(text)) is not None:
            fens: list[str] = []
            moves: list[chess.Move] = []
            board = None if game.errors else game.board()
            if board and board.uci_variant == "chess" and not board.chess960:
                for move in game.mainline_moves():
                    if not move:
                        break
                    fens.append(board.fen())
                    moves.append(move)
                    board.push(move)
            yield fens, moves


def extracted_games(file: Path) -> Iterator[list[str]]:
    command = [
        EXTRACT,
        "--quiet",
        "-s",
        "-Wepd",
        "--nofauxep",
        "--allownullmoves",
        "--novars",
        str(file),
    ]
    output = subprocess.run(command, capture_output=True, check=False).stdout.decode(
        errors="replace"
    )
    positions: list[str] = []
    for line in io.StringIO(output):
        if line.strip():
            positions.append(" ".join(line.split(maxsplit=4)[:4]))
        elif positions:
            yield positions[:-1]
            positions = []


def check(path: Path, folder: Path) -> bool:
    plain, labels = folder / "games.pgn", folder / "python.jsonl"
    is_compressed = path.suffix.lower() == ".zst"
    unzipped = (
        subprocess.run(["zstd", "-dcq", path], capture_output=True) if is_compressed else None
    )
    plain.write_bytes(unzipped.stdout if unzipped else path.read_bytes())
    original = Path(shutil.copy(path, folder / "original"))
    # `tokenize` tells book moves by the comments, and leaves them out. The others do not.
    if re.search(rb"(?i){\s*book\b", text := plain.read_bytes()):
        original.write_bytes(re.sub(rb"{[^}]*}", b"", text))
    ours = tokenized(original)
    extracted, unmatched, games = {hash(tuple(game)) for game in extracted_games(plain)}, 0, 0
    with labels.open("w") as output:
        for fens, moves in filter(all, python_games(plain)):
            for fen, move in zip(fens, moves, strict=True):
                print(json.dumps({"fen": fen, "uci": move.uci()}), file=output)
            games += 1
            unmatched += hash(tuple(fen.rsplit(" ", 2)[0] for fen in fens)) not in extracted
    is_same = ours == tokenized(labels)
    verdicts = [
        "the same" if is_same else "DIFFERENT",
        f"{unmatched} differ" if unmatched else "the same",
    ]
    print(
        f"| {path.name} | {games:,} | {len(ours):,} | {verdicts[0]} | {verdicts[1]} |", flush=True
    )
    return is_same and not unmatched


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    logging.disable()
    print("| file | games | positions | python-chess | pgn-extract |")
    print("| --- | ---: | ---: | --- | --- |")
    agreed = []
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            agreed.append(check(Path(name), Path(folder)))
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
