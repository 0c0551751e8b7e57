"""Lc0's chunks and ChessBench's bags, written here from python-chess's boards."""

import gzip
import io
import math
import random
import struct
import tarfile

import chess
from sandbox import SandboxTest, random_games

SLOPE = 0.00368208
FLIPS = [chess.flip_horizontal, chess.flip_vertical, chess.flip_anti_diagonal]


def policy_places():
    """Every queen's and knight's move by its squares, and then the promotions but to a knight."""
    moves = [
        (a, b, None)
        for a in chess.SQUARES
        for b in chess.SQUARES
        if chess.ray(a, b) or chess.BB_KNIGHT_ATTACKS[a] & chess.BB_SQUARES[b]
        if a != b
    ]
    moves += [
        (a, b, piece)
        for a in range(48, 56)
        for b in range(56, 64)
        if abs(a % 8 - b % 8) <= 1
        for piece in (chess.QUEEN, chess.ROOK, chess.BISHOP)
    ]
    return {move: place for place, move in enumerate(moves)}


PLACES = policy_places()


def lc0_record(board, played, policy, value, input_format, transform):
    def seen(mask):
        mask = mask if board.turn else chess.flip_vertical(mask)
        for bit, flip in enumerate(FLIPS):
            mask = flip(mask) if transform >> bit & 1 else mask
        return mask

    def place(move):
        rook = chess.square(7 * board.is_kingside_castling(move), move.from_square // 8)
        squares = move.from_square, rook if board.is_castling(move) else move.to_square
        promotion = move.promotion if move.promotion != chess.KNIGHT else None
        return PLACES[*(chess.lsb(seen(1 << square)) for square in squares), promotion]

    shares, planes, earlier = [-1.0] * len(PLACES), [0] * 104, board.copy()
    for move, share in policy.items():
        shares[place(move)] = share
    for first in (0, 13)[: 1 + bool(board.move_stack)]:
        for at in range(12):
            mask = earlier.pieces_mask(at % 6 + 1, board.turn ^ (at >= 6))
            planes[first + at] = chess.flip_horizontal(seen(mask))
        earlier.move_stack and earlier.pop()
    castling = []
    for side in (board.turn, not board.turn):
        castling += [board.has_queenside_castling_rights(side)]
        castling += [board.has_kingside_castling_rights(side) << 7 * (input_format > 1)]
    if input_format == 1:
        extra, flags = not board.turn, 0
    else:
        extra = seen(1 << board.ep_square) >> 40 if board.ep_square else 0
        flags = transform | (not board.turn) << 7
    fields = [*castling, extra, board.halfmove_clock, flags, 0, 0.0, value, *[0.0] * 13, 800]
    best = max(policy, key=policy.get)
    return struct.pack(
        "<II1858f104Q8B15fIHHff", 6, input_format, *shares, *planes, *fields,
        place(played), place(best), 0, 0,
    )  # fmt: skip


class TrainingData(SandboxTest):
    def labels(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.chessformer(f"inspect {name} --labels")

    def test_lc0_chunks_give_their_positions_policies_and_values(self):
        self.assertEqual(len(PLACES), 1858)
        rng, expected, archive = random.Random(2), [], io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for number, game in enumerate(random_games(24)):
                board, records, input_format = game.board(), [], [1, 5][number % 2]
                for played in game.mainline_moves():
                    weights = {move: rng.random() for move in board.legal_moves}
                    policy = {move: w / sum(weights.values()) for move, w in weights.items()}
                    choices = 1 if board.castling_rights else 2 if board.pawns else 8
                    transform = rng.randrange(choices) if input_format > 1 else 0
                    value = rng.uniform(-0.99, 0.99)
                    records += [lc0_record(board, played, policy, value, input_format, transform)]
                    last = [move.uci() for move in board.move_stack[-4:]]
                    expected.append((board.fen(), policy, value, last))
                    board.push(played)
                chunk, member = gzip.compress(b"".join(records)), tarfile.TarInfo(f"{number}.gz")
                member.size = len(chunk)
                tar.addfile(member, io.BytesIO(chunk))
        labels = self.labels("chunks.tar", archive.getvalue())
        for label, (fen, policy, value, last) in zip(labels, expected, strict=True):
            self.assertEqual((label["fen"], label.get("last_moves", [])), (fen, last))
            self.assertEqual(label["uci"], max(policy, key=policy.get).uci())
            self.assertAlmostEqual(math.tanh(SLOPE * label["cp"] / 2), value, delta=1e-3)
            for move, share in policy.items():
                self.assertAlmostEqual(label["policy"][move.uci()], share, delta=1e-5)
        self.assertEqual(len({label["game"] for label in labels}), 24)

        (self.folder / "old").write_bytes(b"\5" + records[0][1:])
        self.assertIn("only Lc0's version 6", self.refusal("inspect old"))

    def test_each_kind_of_bag_gives_its_moves_and_chances(self):
        def bag(records):
            ends = [sum(map(len, records[: at + 1])) for at in range(len(records))]
            return b"".join(records) + struct.pack(f"<{len(ends)}q", *ends)

        def sized(text):
            return bytes([len(text)]) + text.encode()

        def chance(cp):
            return struct.pack(">d", 1 / (1 + math.exp(-SLOPE * cp)))

        nodes = [node for game in random_games(3) for node in game.mainline()]
        plays = {node.parent.board().fen(): node.move.uci() for node in nodes}
        self.assertTrue(any(len(move) == 5 for move in plays.values()))
        cloning = bag([sized(fen) + move.encode() for fen, move in plays.items()])
        values = bag([sized(fen) + chance(len(fen)) for fen in plays])
        actions = [
            sized(fen) + sized(move.uci()) + chance(len(fen) if move.uci() == best else -500)
            for fen, best in plays.items()
            for move in chess.Board(fen).legal_moves
        ]
        for content, keys in [(cloning, ["uci"]), (values, ["cp"]), (bag(actions), ["uci", "cp"])]:
            found = [
                {key: label[key] for key in ("fen", "uci", "cp") if key in label}
                for label in self.labels("data.bag", content)
            ]
            whole = [{"fen": fen, "uci": move, "cp": len(fen)} for fen, move in plays.items()]
            self.assertEqual(found, [{key: row[key] for key in ["fen", *keys]} for row in whole])
        (self.folder / "cut.bag").write_bytes(values[: len(values) // 2])
        self.assertEqual(self.chessformer("inspect cut.bag")[0]["skipped"], {"file cut short": 1})
