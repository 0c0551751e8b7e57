//! `moveformer`'s further features: what each side's pieces could do on one board. They come from
//! the attacked squares alone, and no move is generated.

use shakmaty::{Bitboard, ByColor, Color, File, Piece, Role, Square, attacks};

use super::control::{Control, Crossing};
use super::pieces::{index, rank};

/// How many values each feature of a piece takes.
pub const PIECE_OUTLOOK: [u32; 8] = [
    12 * 8,  // kind x distance from the enemy king
    12 * 8,  // kind x distance from its own king
    12 * 16, // kind x the pawns around it
    12 * 8,  // kind x safe squares
    12 * 4,  // kind x squares that it attacks beside the enemy king
    12 * 8,  // kind x the pieces left on the board
    2 * 17,  // side x the balance of material
    2 * 8,   // side x the rank of a passed pawn
];

/// How many values each feature of a move takes. All describe the board after it.
pub const MOVE_OUTLOOK: [u32; 11] = [
    16 * 4, // the opponent's safe checks x the mover's king's free squares
    16 * 4, // the same the other way round
    6 * 8,  // piece x safe squares
    6 * 8,  // piece x distance from the enemy king
    4 * 4,  // how many pieces each side leaves hanging
    6 * 6,  // the best pinned piece of each side
    7 * 7,  // the best piece that it attacks x the best behind a blocker
    4 * 4,  // the forks that each side has
    4 * 4,  // the weak squares beside each king
    8 * 8,  // each side's furthest passed pawn
    7 * 7,  // the change in the squares that each side attacks
];

const WORTH: [(Role, i32); 5] =
    [(Role::Pawn, 1), (Role::Knight, 3), (Role::Bishop, 3), (Role::Rook, 5), (Role::Queen, 9)];

pub fn of_piece(
    control: &Control,
    (square, piece): (Square, Piece),
    kind: u32,
    crossing: &Crossing,
) -> [u32; 8] {
    let (board, color) = (control.board, piece.color);
    let kings = ByColor::new_with(|color| king(control, color));
    let [own_pawns, their_pawns] = [color, !color].map(|side| board.by_piece(side.pawn()));
    let (file, ahead) = (Bitboard::from(square.file()), in_front(square.into(), color));
    let pawns = [
        (ahead & own_pawns).any(),
        (ahead & their_pawns).any(),
        (beside(ahead) & their_pawns).any(),
        (beside(file) & own_pawns).any(),
    ];
    let is_passed = passed_pawns(control, color).contains(square);
    let officers = (board.occupied() & !board.pawns() & !board.kings()).count() as u32;
    let worth =
        |side| WORTH.map(|(role, worth)| worth * board.by_piece(role.of(side)).count() as i32);
    let balance = worth(color).iter().sum::<i32>() - worth(!color).iter().sum::<i32>();
    [
        kind * 8 + square.distance(kings[!color]),
        kind * 8 + square.distance(kings[color]),
        kind * 16 + bits(pawns),
        kind * 8 + safe_squares(control, piece, crossing),
        kind * 4 + capped(crossing.targets & attacks::king_attacks(kings[!color]), 3),
        kind * 8 + officers.div_ceil(2).min(7),
        kind / 6 * 17 + (balance.clamp(-8, 8) + 8) as u32,
        kind / 6 * 8 + if is_passed { color.relative_rank(square.rank()).into() } else { 0 },
    ]
}

/// `piece` has just come to `to`. `before` is the board that it left.
pub fn of_move(
    [before, control]: [&Control; 2],
    (to, piece): (Square, Piece),
    crossing: &Crossing,
) -> [u32; 11] {
    let (board, mover, role) = (control.board, piece.color, index(piece.role));
    let both = |size: u32, feature: &dyn Fn(Color) -> u32| feature(mover) * size + feature(!mover);
    let checks = |side: Color| safe_checks(control, side) * 4 + control.king_freedom(!side).min(3);
    let (pinned, enemies) = (control.pinned(), board.by_color(!mover));
    let attacked = |control: &Control, side: Color| control.reach[side].all.count() as i32;
    [
        checks(!mover),
        checks(mover),
        role * 8 + safe_squares(control, piece, crossing),
        role * 8 + to.distance(king(control, !mover)),
        both(4, &|side| capped(control.hanging(side), 3)),
        both(6, &|side| rank(control.dearest(pinned & board.by_color(side)))),
        rank(control.dearest(crossing.targets & enemies)) * 7
            + rank(control.dearest(crossing.distant_targets & enemies)),
        both(4, &|side| forks(control, side)),
        both(4, &|side| capped(weak_squares(control, side), 3)),
        both(8, &|side| {
            let passed = passed_pawns(control, side);
            let furthest = side.fold_wb(passed.last(), passed.first());
            furthest.map_or(0, |square| side.relative_rank(square.rank()).into())
        }),
        both(7, &|side| {
            let change = attacked(control, side) - attacked(before, side);
            ((change + change.signum()) / 2).clamp(-3, 3).abs_diff(-3)
        }),
    ]
}

fn king(control: &Control, color: Color) -> Square {
    control.board.king_of(color).expect("a legal position has both kings")
}

fn capped(squares: Bitboard, most: u32) -> u32 {
    (squares.count() as u32).min(most)
}

fn bits<const N: usize>(flags: [bool; N]) -> u32 {
    flags.into_iter().fold(0, |bits, flag| 2 * bits + u32::from(flag))
}

/// The squares to the left and right.
fn beside(squares: Bitboard) -> Bitboard {
    (squares & !Bitboard::from(File::A)).shift(-1) | (squares & !Bitboard::from(File::H)).shift(1)
}

/// All the squares further up the same files, as `color` sees them.
fn in_front(squares: Bitboard, color: Color) -> Bitboard {
    let up = color.fold_wb(8, -8);
    [1, 2, 4].into_iter().fold(squares.shift(up), |all, ranks| all | all.shift(ranks * up))
}

fn passed_pawns(control: &Control, color: Color) -> Bitboard {
    let guarded = in_front(control.board.by_piece((!color).pawn()), !color);
    control.board.by_piece(color.pawn()) & !(guarded | beside(guarded))
}

/// How many of a piece's targets are free of cheaper attackers, or for a king of any.
fn safe_squares(control: &Control, piece: Piece, crossing: &Crossing) -> u32 {
    let (ours, theirs) = (control.reach[piece.color], control.reach[!piece.color]);
    let cheaper = match piece.role {
        Role::Pawn => Bitboard::EMPTY,
        Role::Knight | Role::Bishop => theirs.pawns,
        Role::Rook => theirs.minors,
        Role::Queen => theirs.rooks,
        Role::King => theirs.all,
    };
    let unsafe_squares = cheaper | theirs.all & !ours.twice | control.board.by_color(piece.color);
    capped(crossing.targets & !unsafe_squares, 7)
}

/// The squares beside a king that the enemy attacks, and that only the king defends.
fn weak_squares(control: &Control, color: Color) -> Bitboard {
    let steps = attacks::king_attacks(king(control, color));
    steps & control.reach[!color].all & !control.reach[color].twice
}

/// Where a piece of `color` could land without being taken for nothing.
fn havens(control: &Control, color: Color) -> Bitboard {
    let backed = weak_squares(control, !color) & control.reach[color].twice;
    (!control.reach[!color].all | backed) & !control.board.by_color(color)
}

/// A bit each for whether a knight, bishop, rook or queen of `color` attacks a haven from which it
/// would give check.
fn safe_checks(control: &Control, color: Color) -> u32 {
    let (king, occupied) = (king(control, !color), control.board.occupied());
    let (diagonal, straight) =
        (attacks::bishop_attacks(king, occupied), attacks::rook_attacks(king, occupied));
    let checking = [attacks::knight_attacks(king), diagonal, straight, diagonal | straight];
    let (havens, officers) = (havens(control, color), control.reach[color].officers);
    bits::<4>(std::array::from_fn(|at| (officers[at] & checking[at] & havens).any()))
}

/// A bit for a haven from which a knight would attack two heavy or loose pieces, and one for a
/// pawn's step that would attack two pieces.
fn forks(control: &Control, color: Color) -> u32 {
    let (board, up) = (control.board, color.fold_wb(8, -8));
    let pieces = board.by_color(!color) & !board.pawns();
    let prey = pieces & (board.rooks_and_queens() | board.kings() | !control.reach[!color].all);
    let mut landings = (control.reach[color].officers[0] & havens(control, color)).into_iter();
    let steps = board.by_piece(color.pawn()).shift(up) & !board.occupied();
    let mut steps = (steps & beside(pieces).shift(-up)).into_iter();
    bits([
        landings.any(|square| (attacks::knight_attacks(square) & prey).more_than_one()),
        steps.any(|square| (attacks::pawn_attacks(color, square) & pieces).more_than_one()),
    ])
}

#[cfg(test)]
mod tests {
    use shakmaty::Position;

    use super::*;
    use crate::chess::{parse_fen, random_positions};

    fn of<T>(fen: &str, feature: impl Fn(&Control, Color) -> T) -> [T; 2] {
        let position = parse_fen(fen).unwrap().position;
        Color::ALL.map(|color| feature(&Control::new(position.board()), color))
    }

    #[test]
    fn checks_forks_and_passed_pawns_are_found() {
        // The rook checks safely on a8, and the queen on g7, where the bishop backs it up.
        assert_eq!(of("6k1/5ppp/8/8/8/8/5PPP/R5K1 w - -", safe_checks), [0b0010, 0]);
        assert_eq!(of("5rk1/5ppp/8/8/6Q1/8/1B3PPP/6K1 w - -", safe_checks), [0b0001, 0]);
        // A knight on c7 would fork, and so would a pawn on g4.
        assert_eq!(of("r3k3/8/8/1N4p1/8/5B1B/8/K7 w - -", forks), [0b10, 0b01]);
        let passed = of("4k3/1p6/8/P2P4/7p/8/8/4K3 w - -", passed_pawns);
        assert_eq!(passed, [Square::D5.into(), Square::H4.into()]);
    }

    #[test]
    fn squares_attacked_twice_agree_with_the_move_generator() {
        for position in random_positions(300, 3) {
            let (board, control) = (position.board(), Control::new(position.board()));
            for (color, square) in
                Color::ALL.into_iter().flat_map(|color| Square::ALL.map(|square| (color, square)))
            {
                let occupied = board.occupied() & !board.by_piece((!color).king());
                let is_twice = board.attacks_to(square, color, occupied).more_than_one();
                assert_eq!(control.reach[color].twice.contains(square), is_twice);
            }
        }
    }
}
