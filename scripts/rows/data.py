"""The rows with no network in them, and the start of the program."""

import statistics
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import chess
import chess.pgn

from .bench import Bench, find, print_row, seconds_of

# python-chess reads this many games of the file in a round.
PYTHON_GAMES = 500
RECORD = struct.Struct("<8Q2B2H3B")
STARTS = 21


class Records(chess.pgn.BaseVisitor[list[bytes]]):
    """Packs each position of the main line with its move, and builds no tree of the game."""

    def begin_game(self) -> None:
        self.records: list[bytes] = []

    def begin_variation(self) -> chess.pgn.SkipType:
        return chess.pgn.SKIP

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        kinds = board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings
        state = board.turn, board.ep_square or 0, board.halfmove_clock, board.fullmove_number
        played = move.from_square, move.to_square, move.promotion or 0
        self.records.append(
            RECORD.pack(
                *kinds, board.occupied_co[chess.WHITE], board.castling_rights, *state, *played
            )
        )

    def result(self) -> list[bytes]:
        return self.records


def compare_pgn(bench: Bench) -> None:
    arguments = ("tokenize", bench.games, "-o", "human", "--overwrite", "--validation", 0)
    positions: int = bench.run(*arguments)["positions"]

    def ours() -> float:
        return positions / bench.seconds(*arguments)

    def python() -> float:
        packed: list[list[bytes] | None] = []
        with bench.games.open(errors="replace") as text:
            games = (chess.pgn.read_game(text, Visitor=Records) for _ in range(PYTHON_GAMES))
            seconds = seconds_of(lambda: packed.extend(games))
        return sum(map(len, filter(None, packed))) / seconds

    def extract() -> float:
        command = [
            find("pgn-extract"),
            "--quiet",
            "-s",
            "-Wepd",
            "-o",
            "games.epd",
            str(bench.games),
        ]
        return positions / seconds_of(
            lambda: subprocess.run(command, cwd=bench.folder, capture_output=True, check=True)
        )

    bench.report("PGN to shards", "python-chess, packing in memory", [ours, python])
    bench.report("PGN to shards", "pgn-extract, writing EPD", [ours, extract])


def compare_annotate(bench: Bench) -> None:
    """Bare Stockfish reads all its commands from a file, and nobody reads its answers."""
    fens, threads = [label["fen"] for label in bench.labels], bench.args.threads
    (bench.folder / "positions.fen").write_text("\n".join(fens))

    def ours() -> float:
        (bench.folder / "timed.jsonl").unlink(missing_ok=True)
        arguments = ("annotate", "positions.fen", "-o", "timed.jsonl", "--engine", bench.engine)
        return len(fens) / bench.seconds(*arguments)

    def search(worker: int) -> None:
        script = bench.folder / f"commands-{worker}.txt"
        searches = (
            f"ucinewgame\nposition fen {fen}\ngo depth 6\n" for fen in fens[worker::threads]
        )
        options = "setoption name Hash value 1\nsetoption name MultiPV value 5\n"
        # The last `ucinewgame` waits for the last search, which the end of input would cut short.
        script.write_text(options + "".join(searches) + "ucinewgame\n")
        with script.open() as commands:
            subprocess.run([bench.engine], stdin=commands, stdout=subprocess.DEVNULL, check=True)

    with ThreadPoolExecutor(threads) as pool:
        sides = [
            ours,
            lambda: len(fens) / seconds_of(lambda: list(pool.map(search, range(threads)))),
        ]
        bench.report("annotate, depth 6, 5 lines", "bare Stockfish processes", sides)


def time_loader(bench: Bench) -> None:
    rates = bench.cargo_bench("loader", bench.folder / bench.shards("train"), threads=1)
    for config, rate in rates.items():
        print_row(f"the loader alone on one core, for {config}", f"{rate:,.0f}")


def time_start(bench: Bench) -> None:
    times = [bench.seconds("analyse", chess.STARTING_FEN) for _ in range(STARTS)]
    print_row(
        "start, first move and exit, built-in model", f"{statistics.median(times) * 1e3:.0f} ms"
    )
